apiVersion: v2
name: windlass
description: A Windlass hub whose store is the cluster that it runs in
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
