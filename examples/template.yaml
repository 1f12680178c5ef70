# The demo as a template, with one spare. `windlass create NAME --template demo` takes that spare.
apiVersion: windlass.dev/v1alpha1
kind: ClusterTemplate
metadata:
  name: demo
spec:
  spares: 1
  cluster:
    release: v1.34.3
    controlPlane:
      hosts: {sandbox: {}}
  pools:
    workers:
      replicas: 2
      hosts: {sandbox: {}}
