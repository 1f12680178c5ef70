# Prometheus rules for a hub that is scraped as the job `windlass`. docs/how-to/monitor.md lists the metrics.
groups:
  - name: windlass
    rules:
      - alert: WindlassHubNotActive
        expr: absent(windlass_hub_active{job="windlass"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No hub is at work. Clusters run on, but nothing heals them. Read `windlass logs --hub`.
      - alert: WindlassStalled
        expr: windlass_stalled_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.code }}. Run `windlass why {{ $labels.kind }} {{ $labels.name }}{{ with $labels.namespace }} -n {{ . }}{{ end }}`."
      - alert: WindlassClusterDown
        expr: windlass_cluster_serving == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API server is known to serve. Run `windlass why cluster {{ $labels.name }} -n {{ $labels.namespace }}`."
      - alert: WindlassQuorumLost
        expr: windlass_stalled_seconds{code=~"QuorumLost|ControlPlaneLost|KeysLost"} > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} in {{ $labels.namespace }}: {{ $labels.code }}."
      - alert: WindlassEtcdNearlyFull
        expr: windlass_etcd_size_bytes > 0.8 * windlass_etcd_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Raise `controlPlane.limits.etcdSize` of {{ $labels.name }} in {{ $labels.namespace }}."
      - alert: WindlassBackupFailing
        expr: windlass_notice{code=~"BackupFailed|RestoreToolMissing"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Run `windlass why cluster {{ $labels.name }} -n {{ $labels.namespace }}`."
      - alert: WindlassBackupOld
        expr: >-
          windlass_backup_every_seconds
          unless (time() - windlass_backup_timestamp_seconds < 2 * windlass_backup_every_seconds)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} in {{ $labels.namespace }} has no backup from the last two turns of its schedule."
      - alert: WindlassNetworkNearlyFull
        expr: windlass_network_free_addresses < 3
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The Network {{ $labels.name }} has {{ $value }} addresses left. Add a range."
      - alert: WindlassStoreRefusesWrites
        expr: rate(windlass_store_writes_total{outcome="failed"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hub's writes keep failing. Read `windlass logs --hub`.
      - alert: WindlassStandbyNotReady
        expr: windlass_hub_member_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hub at {{ $labels.address }} could not take over. Run `windlass hub list`."
