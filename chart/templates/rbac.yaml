# The least that a Windlass hub needs in a cluster that serves as its store.
apiVersion: v1
kind: ServiceAccount
metadata: {name: hub, namespace: windlass-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: windlass-hub}
rules:
  - apiGroups: [windlass.dev]
    resources: [machines, hosts, addressclaims, backups, images, restores]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [windlass.dev], resources: [releases, networks], verbs: [get, list, watch, create, patch]}
  # A template has the hub make spares, and each cluster's pools, policies and add-ons.
  - apiGroups: [windlass.dev]
    resources: [clusters, nodepools, nodepolicies, addons]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [windlass.dev], resources: [clustertemplates], verbs: [list, watch, patch]}
  - apiGroups: [windlass.dev]
    resources:
      - clusters/status
      - clustertemplates/status
      - nodepools/status
      - nodepolicies/status
      - addons/status
      - backups/status
      - images/status
      - restores/status
      - machines/status
      - hosts/status
      - networks/status
      - addressclaims/status
    verbs: [update]
  - {apiGroups: [windlass.dev], resources: [releases/status], verbs: [patch]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - clusters.windlass.dev
      - clustertemplates.windlass.dev
      - nodepools.windlass.dev
      - nodepolicies.windlass.dev
      - addons.windlass.dev
      - backups.windlass.dev
      - images.windlass.dev
      - restores.windlass.dev
      - machines.windlass.dev
      - hosts.windlass.dev
      - releases.windlass.dev
      - networks.windlass.dev
      - addressclaims.windlass.dev
    verbs: [get, list, watch, create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames:
      - deletion-protection.windlass.dev
      - owned-objects.windlass.dev
      - keys.windlass.dev
      - vital-objects.windlass.dev
      - sandboxes.windlass.dev
    verbs: [get, create, patch]
  # A cluster's keys are a Secret in that cluster's namespace, and RBAC cannot narrow this by label.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
  # Add-ons' manifests, and the kubeconfigs that have been revoked.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [windlass-system], verbs: [get]}
  # To check operators' certificates and tokens, and to ask what they may do.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: windlass-hub}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-hub}
subjects: [{kind: ServiceAccount, name: hub, namespace: windlass-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: hub, namespace: windlass-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # The hub's address, and a record of each kubeconfig that it has issued.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, delete, deletecollection]}
  - {apiGroups: [""], resources: [secrets], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: hub, namespace: windlass-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hub}
subjects: [{kind: ServiceAccount, name: hub, namespace: windlass-system}]
---
# The web console acts in the store as each of its users. Whoever has this role can act as anyone, so it is not bound:
#   kubectl create clusterrolebinding windlass-console --clusterrole windlass-console --serviceaccount windlass-system:hub
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: windlass-console}
rules:
  - {apiGroups: [""], resources: [users, groups, serviceaccounts], verbs: [impersonate]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
