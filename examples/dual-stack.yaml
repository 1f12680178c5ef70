# The demo, with IPv4 and IPv6 for pods and Services.
apiVersion: windlass.dev/v1alpha1
kind: Cluster
metadata:
  name: demo
spec:
  release: v1.34.3
  podCidrs: [10.244.0.0/16, fd00:10:244::/48]
  serviceCidrs: [10.96.0.0/16, fd00:10:96::/112]
  controlPlane:
    hosts: {sandbox: {}}
---
apiVersion: windlass.dev/v1alpha1
kind: NodePool
metadata:
  name: demo-workers
spec:
  cluster: demo
  replicas: 2
  hosts: {sandbox: {}}
