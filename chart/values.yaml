# The image that you have built from this folder's Containerfile.
image: ""
imagePullSecrets: []

# The name or address at which hosts and users reach the hub's Service, and its port.
advertise: ""
port: 7440

service:
  type: LoadBalancer
  annotations: {}

# It holds downloads, loaded images and default backups. Use a class that outlives a node.
storage:
  size: 50Gi
  className: ""

# The hub's variables, as a container's `env`: HTTPS_PROXY, WINDLASS_MIRROR and so on.
env: []

# A Secret with the console's settings in the key `console.yaml`. All its keys are files in /etc/windlass.
consoleSecret: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
