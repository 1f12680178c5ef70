# Roles for teams. Bind one in a namespace. An operator is an administrator of that namespace's clusters.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: windlass-viewer}
rules:
  - apiGroups: [windlass.dev]
    resources: [clusters, clustertemplates, nodepools, nodepolicies, addons, backups, images, restores, machines]
    verbs: [get, list, watch]
  - {apiGroups: [""], resources: [events, resourcequotas], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: windlass-operator}
rules:
  - apiGroups: [windlass.dev]
    resources: [clusters, clustertemplates, nodepools, nodepools/scale, nodepolicies, addons, backups]
    verbs: [get, list, watch, create, update, patch, delete]
  # Whoever could write a Machine could put a worker into any cluster.
  - {apiGroups: [windlass.dev], resources: [machines], verbs: [get, list, watch, delete]}
  # The hub makes these itself, once it has checked the upload that each names.
  - {apiGroups: [windlass.dev], resources: [images, restores], verbs: [get, list, watch]}
  - {apiGroups: [windlass.dev], resources: [clusters/kubeconfig, clusters/preflight, machines/log, backups/file], verbs: [get]}
  - {apiGroups: [windlass.dev], resources: [clusters/images, clusters/restore], verbs: [create]}
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [events, resourcequotas], verbs: [get, list, watch]}
---
# Every user may see which releases there are, and where the hub is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: windlass-releases}
rules: [{apiGroups: [windlass.dev], resources: [releases], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: windlass-releases}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-releases}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hub-address, namespace: windlass-system}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [hub], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hub-address, namespace: windlass-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hub-address}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
