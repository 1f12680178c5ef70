# A cluster that has workers only while it has pods, sleeps after an idle hour, and follows the patches of its version.
apiVersion: windlass.dev/v1alpha1
kind: Cluster
metadata:
  name: elastic
spec:
  release: v1.34
  controlPlane:
    hosts: {sandbox: {}}
  sleep: {afterSeconds: 3600}
---
apiVersion: windlass.dev/v1alpha1
kind: NodePool
metadata:
  name: elastic-workers
spec:
  cluster: elastic
  replicas: 0
  autoscaling: {min: 0, max: 3}
  hosts: {sandbox: {}}
