# What the store itself refuses, so that kubectl and GitOps hear of it at once. Each rule mirrors one of `flaws`.
#
# `at` names fields by kind and path, with `[]` for a list's items and `*` for a map's values. `rules` are CEL, each
# under its message. The `fixed` fields cannot change, `unless` that holds.
# The bounds are what keeps the store's estimate of a rule's cost finite.

- at: [Cluster, NodePool]
  rules:
    the name must have at most 54 characters and no dots: size(self.metadata.name) <= 54 && !self.metadata.name.contains('.')

# Ranges of addresses.
- at: ["Cluster.spec.podCidrs.[]", "Cluster.spec.serviceCidrs.[]", Network.spec.cidr]
  rules:
    must be the start of its range, such as 10.244.0.0/16: cidr(self) == cidr(self).masked()
    is reserved; use a private range, such as one in 10.0.0.0/8 or fd00::/8: >-
      self.contains(':') ? ['2000::/3', 'fc00::/7'].exists(r, cidr(r).containsIP(cidr(self).ip()))
        : !['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].exists(r, cidr(r).containsIP(cidr(self).ip()))
- at: [Cluster.spec.podCidrs, Cluster.spec.serviceCidrs]
  rules:
    must be one range, or one of each IP family: size(self) < 2 || self[0].contains(':') != self[1].contains(':')
- at: ["Cluster.spec.podCidrs.[]"]
  rules:
    must have a prefix from /8 to /24, or to /64 for IPv6: >-
      cidr(self).prefixLength() >= 8 && cidr(self).prefixLength() <= (self.contains(':') ? 64 : 24)
- at: ["Cluster.spec.serviceCidrs.[]"]
  rules:
    must have a prefix from /12 to /28, or from /108 to /124 for IPv6: >-
      [cidr(self).prefixLength() - (self.contains(':') ? 96 : 0)].all(p, p >= 12 && p <= 28)
- at: [Network.spec.cidr]
  rules:
    must have a prefix of /8 or longer: cidr(self).prefixLength() >= 8
- at: [Network.spec.gateway]
  bounds: {maxLength: 15}
- at: [Network.spec]
  rules:
    each of ranges must be inside cidr, without the subnet's own address: >-
      self.ranges.all(r, cidr(self.cidr).containsIP(ip(r.find('^[^-]+'))) && cidr(self.cidr).containsIP(ip(r.find('[^-]+$')))
        && (cidr(self.cidr).prefixLength() > (r.contains(':') ? 126 : 30) || r.find('^[^-]+') != self.cidr.find('^[^/]+')))
    an IPv6 Network serves only LoadBalancer: "!self.cidr.contains(':') || self.purposes.all(p, p == 'LoadBalancer')"
    there must be ranges, or avi, but not both: has(self.avi) == (size(self.ranges) == 0)
    bgp cannot go with avi: "!has(self.bgp) || !has(self.avi)"
    Windlass asks Avi for IPv4 addresses only: "!has(self.avi) || !self.cidr.contains(':')"
    a host's own address is not announced by bgp or avi: "!(has(self.bgp) || has(self.avi)) || !self.purposes.exists(p, p == 'Host')"
    each BGP peer's address must be an IP address alone, of the same family as cidr: >-
      !has(self.bgp) || self.bgp.peers.all(p, isIP(p.address) && p.address.contains(':') == self.cidr.contains(':'))
    gateway must be inside cidr: "!has(self.gateway) || cidr(self.cidr).containsIP(ip(self.gateway))"
- at: ["Network.spec.ranges.[]"]
  rules:
    must have the lower address first, as in 10.0.0.10-10.0.0.50: >-
      self.contains(':') || [self.replace('-', '.').split('.', 8)].all(n, size(n) == 4 || (size(n) == 8
        && ((int(n[0]) * 256 + int(n[1])) * 256 + int(n[2])) * 256 + int(n[3])
        <= ((int(n[4]) * 256 + int(n[5])) * 256 + int(n[6])) * 256 + int(n[7])))

# Clusters.
- at: [Cluster]
  rules:
    spec.spareOf can be removed until the spare is asked for, but not added or changed: >-
      has(self.spec.spareOf) ? has(oldSelf.spec.spareOf) && self.spec.spareOf.uid == oldSelf.spec.spareOf.uid
        : !has(oldSelf.status) || !has(oldSelf.status.takenBy)
    spec.controlPlane.endpoint cannot change once the cluster has an API: >-
      !has(oldSelf.status) || !has(oldSelf.status.endpoint)
      || (has(self.spec.controlPlane.endpoint)
        ? (has(oldSelf.spec.controlPlane.endpoint) && self.spec.controlPlane.endpoint == oldSelf.spec.controlPlane.endpoint)
          || oldSelf.status.?ownEndpoint.orValue(false) && oldSelf.status.endpoint in
            [self.spec.controlPlane.endpoint.lowerAscii(), self.spec.controlPlane.endpoint.lowerAscii() + ':6443']
        : !has(oldSelf.spec.controlPlane.endpoint) || !oldSelf.status.?ownEndpoint.orValue(false))
    spec.controlPlane.address cannot change once the cluster has an API: >-
      !has(oldSelf.status) || !has(oldSelf.status.endpoint) || !has(self.spec.controlPlane.address)
      || (has(oldSelf.spec.controlPlane.address) && self.spec.controlPlane.address == oldSelf.spec.controlPlane.address)
      || oldSelf.status.endpoint == self.spec.controlPlane.address + ':6443'
    spec.controlPlane.port cannot change once the cluster has an API: >-
      !has(oldSelf.status) || !has(oldSelf.status.endpoint) || !has(oldSelf.status.apiPort)
      || !has(self.spec.controlPlane.port) || self.spec.controlPlane.port == oldSelf.spec.controlPlane.?port.orValue(0)
      || self.spec.controlPlane.port == oldSelf.status.apiPort
- at: [Cluster.spec]
  rules:
    "the built-in pod network needs kube-proxy; also write cni: none": self.kubeProxy || self.cni == 'none'
    podCidrs needs a range of each IP family that serviceCidrs has: >-
      self.serviceCidrs.all(s, self.podCidrs.exists(p, p.contains(':') == s.contains(':')))
    loadBalancer.network is missing; name the Network that Services' addresses are to come from: >-
      !has(self.loadBalancer) || !self.loadBalancer.enabled || has(self.loadBalancer.network)
      || !has(self.controlPlane) || has(self.controlPlane.hosts.sandbox) || !(has(self.controlPlane.network) || has(self.controlPlane.endpoint))
    only a cluster with one control-plane replica can sleep: "!has(self.sleep) || !has(self.sleep.afterSeconds) || self.?controlPlane.replicas.orValue(1) == 1"
    release and controlPlane are required, unless a template has yet to fill them in: >-
      has(self.template) || (has(self.release) && has(self.controlPlane))
    release and controlPlane cannot be removed: >-
      (has(self.release) || !has(oldSelf.release)) && (has(self.controlPlane) || !has(oldSelf.controlPlane))
    template can be removed, but not added or changed: "!has(self.template) || (has(oldSelf.template) && self.template == oldSelf.template)"
# The store gives these their defaults, which a template may then replace.
- at: [Cluster.spec]
  fixed: [podCidrs, serviceCidrs, dnsDomain, cni, kubeProxy]
  unless: "!has(oldSelf.release) || !has(oldSelf.controlPlane)"
- at: [AddressClaim.spec]
  fixed: [address, network, purpose, service, reserved, adopted]
  rules:
    only a Cluster's claim can change its owner: self.owner == oldSelf.owner || [self, oldSelf].all(it, it.owner.kind == 'Cluster')
- at: [Cluster.spec.controlPlane.address]
  bounds: {maxLength: 15}
- at: [Cluster.spec.controlPlane]
  rules:
    network is missing; name the Network that the API address is to come from: >-
      !has(self.hosts.vsphere) || has(self.network) || has(self.endpoint)
    an API server cannot listen below port 1024, or from 12000 to 12539; set port to another: >-
      [has(self.port) ? self.port : has(self.endpoint) && self.endpoint.contains(':') ? int(self.endpoint.split(':', 2)[1]) : 6443]
        .all(p, p >= 1024 && (p < 12000 || p >= 12540))
- at: [Cluster.spec.controlPlane.endpoint]
  rules:
    no worker can reach that; write your load balancer's address: >-
      !self.matches(r'^(?i:localhost|127(\.[0-9]+){3}|0\.0\.0\.0)(:[0-9]+)?$')
- at:
    - Cluster.spec.controlPlane.endpoint
    - Cluster.spec.controlPlane.hosts.vsphere.server
    - NodePool.spec.hosts.vsphere.server
    - Network.spec.avi.server
  rules:
    must be a DNS name or an IPv4 address, with or without a port from 1 to 65535: >-
      self.matches(r'^(?i:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)(:[0-9]+)?$')
      && (!self.contains(':') || [int(self.split(':', 2)[1])].all(p, p >= 1 && p <= 65535))
- at: [Cluster.spec.controlPlane.limits.memory]
  rules:
    is too little to start; write at least 512Mi: "!quantity(self).isLessThan(quantity('512Mi'))"
- at: [Cluster.spec.controlPlane.limits.etcdSize]
  rules:
    must be from 32Mi to 16Gi: "!quantity(self).isLessThan(quantity('32Mi')) && !quantity(self).isGreaterThan(quantity('16Gi'))"
- at: [Cluster.spec.maintenance.window.start, Cluster.spec.maintenance.window.end]
  rules:
    must be a time of day, such as 22:00: self.matches('^([01]?[0-9]|2[0-3]):[0-5]?[0-9]$')
- at: [Cluster.spec.backup, Backup.spec.destination]
  rules:
    credentials must name a Secret for S3, and only for S3: >-
      has(self.credentials) == (has(self.to) && self.to.startsWith('s3://'))
    to must be an absolute path, or s3://BUCKET/PREFIX, without ..: >-
      !has(self.to) || (self.to.matches(r'^(/|file:///|s3://[-._a-zA-Z0-9]+(/|$))') && !self.to.matches(r'/\.\.?(/|$)|\p{Cc}|^s3://.*//'))

# API servers.
- at: [Cluster.spec.controlPlane.apiServer.extraArgs]
  bounds: {maxProperties: 256}
  rules:
    each key must be a flag's name without its dashes: self.all(flag, flag.matches('^[a-z][-a-z0-9]*$'))
    holds a flag that Windlass depends on, or sets from another field: >-
      self.all(flag, flag in ['oidc-required-claim', 'oidc-signing-algs'] || !flag.matches('^(RESERVED_FLAGS|oidc-.*)$'))
    holds a flag that names a file on the host: >-
      self.all(flag, flag == 'runtime-config' || !flag.matches('(-file|config|-path|-dir|-cert-key)$'))
    must not turn off NodeRestriction, which keeps nodes apart: >-
      !('disable-admission-plugins' in self) || !self['disable-admission-plugins'].contains('NodeRestriction')
- at: [Cluster.spec.controlPlane.apiServer.extraArgs.*]
  bounds: {maxLength: 16384}
  rules:
    must hold no control character: "!self.matches(r'\\p{Cc}')"
- at: [Cluster.spec.controlPlane.apiServer.auditPolicy]
  rules:
    must be a Policy of audit.k8s.io/v1, with rules: self.contains('audit.k8s.io/v1') && self.contains('Policy') && self.contains('rules')
- at: [Cluster.spec.controlPlane.apiServer.oidc.issuerUrl]
  bounds: {maxLength: 2048}
  rules:
    must be an HTTPS address: isURL(self) && url(self).getScheme() == 'https'
- at: [Cluster.spec.controlPlane.apiServer.oidc.prefix]
  bounds: {maxLength: 256}
  rules:
    "would let the provider name Kubernetes' own groups; write one such as oidc:": >-
      self != '-' && !['system:', 'windlass:'].exists(own, own.startsWith(self) || self.startsWith(own))
- at:
    - Cluster.spec.controlPlane.apiServer.oidc.ca
    - Cluster.spec.controlPlane.hosts.vsphere.ca
    - NodePool.spec.hosts.vsphere.ca
    - NodePolicy.spec.registries.*.ca
    - Addon.spec.chart.ca
    - Cluster.spec.controlPlane.apiServer.auditWebhook.ca
  bounds: {maxLength: 262144}
  rules:
    must be certificates in PEM form: self.contains('BEGIN CERT')
    must hold no key: "!self.contains('PRIVATE KE')"

# Hosts.
- at: [Cluster.spec.controlPlane.zoneLabel, "NodePolicy.spec.taints.[].key"]
  bounds: {maxLength: 317}
  rules:
    must be the key of a label, such as example.com/rack: self.matches(r'^LABEL_KEY$')
- at: [Cluster.spec.controlPlane.hosts.selector.matchLabels, NodePool.spec.hosts.selector.matchLabels, NodePolicy.spec.labels]
  bounds: {maxProperties: 1024}
  rules:
    each key must be that of a label, such as example.com/tier: self.all(key, key.matches(r'^LABEL_KEY$'))
- at:
    - Cluster.spec.controlPlane.hosts.selector.matchLabels.*
    - NodePool.spec.hosts.selector.matchLabels.*
    - NodePolicy.spec.labels.*
    - NodePolicy.spec.taints.[].value
  bounds: {maxLength: 63}
  rules:
    must be the value of a label: self.matches('^([a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?)?$')
- at: [NodePool.spec]
  rules:
    maxSurge needs hosts that Windlass makes, not a selector: "!has(self.hosts.selector) || self.?maxSurge.orValue(0) == 0"
- at: [NodePool.spec.autoscaling]
  rules:
    min must not be more than max: self.min <= self.max
- at: [Cluster.spec.controlPlane.hosts.vsphere, NodePool.spec.hosts.vsphere]
  rules:
    ca cannot go with fingerprint: "!has(self.ca) || !has(self.fingerprint)"
    memory must be at least 1Gi, and a multiple of 4Mi: >-
      !quantity(self.memory).isLessThan(quantity('1Gi')) && quantity(self.memory).asInteger() % 4194304 == 0
    no two networks may have the same addressFrom: >-
      self.networks.all(a, !has(a.addressFrom) || self.networks.exists_one(b, has(b.addressFrom) && b.addressFrom == a.addressFrom))
    each of networks must have either name or id: self.networks.all(a, has(a.name) != has(a.id))
- at: ["Cluster.spec.controlPlane.hosts.vsphere.sshKeys.[]", "NodePool.spec.hosts.vsphere.sshKeys.[]"]
  bounds: {maxLength: 4096}
  rules:
    is a private key; write the one line of a file such as id_ed25519.pub: "!self.contains('PRIVATE KEY')"
- at:
    - Cluster.spec.controlPlane.hosts.vsphere.datacenter
    - Cluster.spec.controlPlane.hosts.vsphere.folder
    - Cluster.spec.controlPlane.hosts.vsphere.resourcePool
    - Cluster.spec.controlPlane.hosts.vsphere.datastore
    - Cluster.spec.controlPlane.hosts.vsphere.template
    - Cluster.spec.controlPlane.hosts.vsphere.networks.[].name
    - NodePool.spec.hosts.vsphere.datacenter
    - NodePool.spec.hosts.vsphere.folder
    - NodePool.spec.hosts.vsphere.resourcePool
    - NodePool.spec.hosts.vsphere.datastore
    - NodePool.spec.hosts.vsphere.template
    - NodePool.spec.hosts.vsphere.networks.[].name
  bounds: {maxLength: 1024}
  rules:
    must be a path as vCenter shows it, with no / at either end: self.matches(r'^[^/\p{Cc}]+(/[^/\p{Cc}]+){0,11}$')

# Node policies.
- at: [NodePolicy.spec.sysctls]
  bounds: {maxProperties: 1024}
  rules:
    each key must be the name of a sysctl, such as net.core.somaxconn: >-
      self.all(name, name.matches('^[-_a-zA-Z0-9]+([./][-_a-zA-Z0-9]+)+$'))
    net.ipv4.ip_forward must stay 1, or every pod is cut off: >-
      ['net.ipv4.ip_forward', 'net/ipv4/ip_forward'].all(name, self[?name].orValue('1') == '1')
- at: [NodePolicy.spec.sysctls.*]
  bounds: {maxLength: 4096}
  rules:
    must be one line of text: self.trim() != '' && !self.matches(r'[\n\x00]')
- at: [NodePolicy.spec.kernelModules, NodePolicy.spec.kernelArgs, NodePolicy.spec.proxy.noProxy]
  bounds: {maxItems: 512}
- at: ["NodePolicy.spec.kernelModules.[]"]
  bounds: {maxLength: 256}
  rules:
    must be a module's name, such as vfio-pci, with no options: self.matches('^[_a-zA-Z0-9][-_a-zA-Z0-9]*$')
- at: ["NodePolicy.spec.kernelArgs.[]"]
  bounds: {maxLength: 400}
  rules:
    must be one kernel argument, such as isolcpus=2-7: self.matches('^[a-zA-Z0-9][-._=,:/@+^!a-zA-Z0-9]*$')
    is not for a policy to change; huge pages have the field hugepages: >-
      !self.matches(r'^(hugepages|hugepagesz|root|init|rdinit|windlass\.boot)(=|$)')
- at: [NodePolicy.spec.files, NodePolicy.spec.taints, NodePolicy.spec.startupTaints]
  bounds: {maxItems: 128}
- at: [NodePolicy.spec.files]
  rules:
    gives a path twice: self.all(a, self.exists_one(b, b.path == a.path))
- at: ["NodePolicy.spec.files.[].path"]
  bounds: {maxLength: 1024}
  rules:
    must be a plain absolute path, such as /etc/motd: self.matches(r'^(/[^/\p{Cc}]+)+$') && !self.matches(r'/\.\.?(/|$)')
    belongs to the kernel or to Windlass: >-
      !self.matches('^/(dev|proc|sys|run/windlass|var/lib/windlass|var/lib/kubelet/pods)(/|$)')
- at: ["NodePolicy.spec.files.[].mode"]
  bounds: {maxLength: 16}
  rules:
    must be a file's permissions, such as 0644: self.matches('^0?[0-7]{3}$')
- at: [NodePolicy.spec.labels]
  rules:
    holds a label that a policy cannot set: self.all(key, !key.startsWith('windlass.dev/') && key != 'kubernetes.io/hostname')
- at: [NodePolicy.spec.taints]
  rules:
    gives a taint twice, or one of Kubernetes' own: >-
      self.all(a, !a.key.startsWith('node.kubernetes.io/') && self.exists_one(b, b.key == a.key && b.effect == a.effect))
- at: [NodePolicy.spec.registries]
  bounds: {maxProperties: 64}
  rules:
    each key must be a registry's name, such as registry.example.org:5000: >-
      self.all(name, name.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(:[0-9]{1,5})?$'))
- at: [NodePolicy.spec.registries.*.mirrors]
  bounds: {maxItems: 16}
- at: ["NodePolicy.spec.proxy.noProxy.[]"]
  bounds: {maxLength: 256}
  rules:
    must be one name or range, such as .example.org: self.matches('^[-._:/*a-zA-Z0-9]+$')

# Every user can read these objects.
- at:
    - NodePolicy.spec.registries.*.mirrors.[]
    - NodePolicy.spec.proxy.url
    - Release.spec.artifacts.[].downloads.[].url
    - Release.spec.artifacts.[].images.[].parts.[].url
  bounds: {maxLength: 2048}
  rules:
    must be an HTTP address with no password in it: self.startsWith('http') && !self.matches('^[^/]*//[^/]*@')
- at: ["Release.spec.artifacts.[].downloads.[]", "Release.spec.artifacts.[].images.[].parts.[]"]
  rules:
    needs one of url, conda and deb: "[has(self.url), has(self.conda), has(self.deb)].exists_one(it, it)"
- at: ["Release.spec.artifacts.[].downloads.[].conda", "Release.spec.artifacts.[].downloads.[].deb"]
  rules:
    must be a package's file name alone: self.matches('^[-_.+~a-zA-Z0-9]*$')
- at: [Addon.spec.chart.repository]
  bounds: {maxLength: 2048}
  rules:
    must start with https://, http:// or oci://, and hold no password: self.matches('^(https?|oci)://[^/@]+(/|$)')
