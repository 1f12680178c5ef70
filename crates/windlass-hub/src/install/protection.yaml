apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: deletion-protection.windlass.dev}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [windlass.dev], apiVersions: ["*"], operations: [DELETE], resources: [clusters, nodepools]}]
  variables:
    - {name: spec, expression: dyn(oldObject.spec)}
    # A Cluster has no hosts until its template has filled them in.
    - {name: hosts, expression: "has(variables.spec.hosts) ? variables.spec.hosts : variables.spec.?controlPlane.?hosts.orValue({'sandbox': {}})"}
  validations:
    # Its replicas have votes in an etcd that is to go on.
    - reason: Forbidden
      message: it is being adopted; first run `windlass adopt` with --finish or --undo
      expression: dyn(oldObject).?status.?adoption.?stage.orValue('Finished') in ['Finished', 'Undone']
    - reason: Forbidden
      message: it is protected from deletion; first set spec.deletionProtection to false
      expression: >-
        has(oldObject.metadata.deletionTimestamp)
        || !(has(variables.spec.deletionProtection) ? variables.spec.deletionProtection : !has(variables.hosts.sandbox))
---
# Deleting a namespace would take a protected cluster's Machines, the way to its VMs, and its backups.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: owned-objects.windlass.dev}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [windlass.dev], apiVersions: ["*"], operations: [DELETE], resources: [machines, backups]}
      - {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [secrets]}
  matchConditions:
    - name: namespace-controller
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:namespace-controller'
  validations:
    - reason: Forbidden
      message: Windlass needs this until the namespace's clusters and backups have been deleted
      expression: >-
        request.resource.resource == 'secrets'
        ? !oldObject.metadata.?labels[?'windlass.dev/in-use'].hasValue()
        : dyn(oldObject).?status.?expires.hasValue()
---
# The hub marks a cluster's keys as abandoned once the cluster is gone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keys.windlass.dev}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: ["*"], operations: [DELETE, UPDATE], resources: [secrets]}]
  matchConditions:
    - {name: keys, expression: "oldObject.?type.orValue('') == 'windlass.dev/keys'"}
  validations:
    - reason: Forbidden
      message: these are keys that cannot be made again; a cluster's go when it does
      expression: >-
        request.operation == 'DELETE'
        ? IS_ABANDONED
        : object.metadata.?labels[?'windlass.dev/keys-of'] == oldObject.metadata.?labels[?'windlass.dev/keys-of']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: vital-objects.windlass.dev}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [windlass.dev], apiVersions: ["*"], operations: [DELETE], resources: [machines, hosts, networks]}
      - {apiGroups: [apiextensions.k8s.io], apiVersions: ["*"], operations: [DELETE], resources: [customresourcedefinitions]}
      - {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [namespaces], resourceNames: [windlass-system]}
  matchConditions:
    - {name: still-wanted, expression: "!has(oldObject.metadata.deletionTimestamp)"}
  variables:
    - {name: old, expression: dyn(oldObject)}
    - {name: resource, expression: request.resource.resource}
    - name: isAbandoned
      expression: >-
        IS_ABANDONED
    - {name: isJoined, expression: "variables.resource == 'hosts' && variables.old.spec.provider == 'Joined'"}
  validations:
    - reason: Forbidden
      message: it holds the only copy of a cluster's data and is not ready; mend it, run `windlass restore`, or delete the cluster
      expression: variables.isJoined || !variables.old.?status.?onlyCopy.orValue(false)
    # Deleting a joined Host revokes it at once. Several deletes can outrun any count of a quorum, so each is refused.
    - reason: Forbidden
      message: it runs a replica of a control plane; use `windlass host retire`, or `windlass delete host`, which checks the quorum
      expression: >-
        !variables.isJoined || variables.isAbandoned || !variables.old.spec.?bindings.orValue([]).exists(it, has(it.ports))
    - reason: Forbidden
      message: it is built in, and sandboxes need it
      expression: >-
        variables.resource != 'networks' || variables.isAbandoned
        || !(oldObject.metadata.name in ['sandbox-hosts', 'sandbox-api', 'sandbox-services'])
    - reason: Forbidden
      message: that would take every cluster with it; to remove Windlass, first annotate this with windlass.dev/abandon=true
      expression: >-
        variables.isAbandoned || !(variables.resource == 'namespaces' || variables.old.spec.?group.orValue('') == 'windlass.dev')
---
# Whoever administers a cluster on sandboxes can become root on the hub's machine.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandboxes.windlass.dev}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [windlass.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [clusters, clustertemplates, nodepools]}]
  variables:
    - name: sandboxed
      expression: >-
        [dyn(object), dyn(oldObject)].map(it, it != null
          && (request.resource.resource == 'clustertemplates'
            ? has(it.spec.cluster.controlPlane.hosts.sandbox) || it.spec.?pools.orValue({}).exists(name, has(it.spec.pools[name].hosts.sandbox))
            : it.spec.?hosts.?sandbox.hasValue() || it.spec.?controlPlane.?hosts.?sandbox.hasValue()))
  validations:
    - reason: Forbidden
      messageExpression: >-
        'sandboxes give root on the machine of the hub; to allow them, an administrator runs `windlass kubectl --hub -- label namespace '
        + request.namespace + ' windlass.dev/sandboxes=allowed`'
      expression: >-
        !variables.sandboxed[0] || variables.sandboxed[1]
        || namespaceObject.metadata.?labels[?'windlass.dev/sandboxes'].orValue('') == 'allowed'
        || authorizer.group('windlass.dev').resource('hosts').check('create').allowed()
