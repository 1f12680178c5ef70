apiVersion: windlass.dev/v1alpha1
kind: Network
metadata: {name: apps}
spec:
  cidr: 10.77.30.0/24
  ranges: [10.77.30.1-10.77.30.200]
  purposes: [LoadBalancer]
---
apiVersion: windlass.dev/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  release: v1.34.3
  controlPlane:
    hosts: {sandbox: {}}
    network: sandbox-api
  loadBalancer: {network: apps}
---
apiVersion: windlass.dev/v1alpha1
kind: NodePool
metadata: {name: demo-workers}
spec: {cluster: demo, replicas: 2, hosts: {sandbox: {}}}
---
apiVersion: windlass.dev/v1alpha1
kind: Cluster
metadata: {name: routed}
spec:
  release: v1.34.3
  controlPlane:
    hosts: {sandbox: {}}
    endpoint: 10.77.0.1:443
    port: 8443
  loadBalancer: {network: apps}
---
apiVersion: windlass.dev/v1alpha1
kind: NodePool
metadata: {name: routed-workers}
spec: {cluster: routed, hosts: {sandbox: {}}}
