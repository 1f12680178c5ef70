# A cluster on joined machines. The range is of spare addresses on the machines' own network segment.
apiVersion: windlass.dev/v1alpha1
kind: Network
metadata:
  name: api
spec:
  cidr: 192.0.2.0/24
  ranges: [192.0.2.200-192.0.2.220]
  purposes: [ControlPlane]
---
apiVersion: windlass.dev/v1alpha1
kind: Cluster
metadata:
  name: prod
spec:
  release: v1.34.3
  controlPlane:
    network: api
    hosts: {selector: {matchLabels: {role: control}}}
---
apiVersion: windlass.dev/v1alpha1
kind: NodePool
metadata:
  name: prod-workers
spec:
  cluster: prod
  replicas: 1
  hosts: {selector: {matchLabels: {role: worker}}}
