# Printed by `reservoir metrics --rules`. Set the limits under [monitoring] in reservoir.toml.
groups:
- name: reservoir
  rules:
  - alert: StaleTable
    expr: reservoir_table_stalled_seconds > ignoring (table, topic) group_left () reservoir_stalled_limit_seconds
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Records of topic {{ $labels.topic }} have waited for {{ $value | humanizeDuration }}, and table {{ $labels.table }} does not store them.
      description: See `reservoir logs persister`.
  - alert: IdleTable
    expr: reservoir_table_idle_seconds > reservoir_table_idle_limit_seconds
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: The rows of table {{ $labels.table }} have not changed for {{ $value | humanizeDuration }}, which is longer than its `freshness`.
      description: 'Check what fills it: `reservoir table show {{ $labels.table }}` names that.'
  - alert: RejectRate
    expr: reservoir_table_reject_ratio > ignoring (table) group_left () reservoir_reject_limit_ratio
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: Table {{ $labels.table }} could not decode {{ $value | humanizePercentage }} of its recent records.
      description: '`reservoir table rejects {{ $labels.table }}` says why. Mend that, and run it again with `--replay`.'
  - alert: RecordsExpiring
    expr: reservoir_table_expiry_seconds < reservoir_table_expiry_limit_seconds unless reservoir_table_catching_up == 1
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Table {{ $labels.table }} lacks records of topic {{ $labels.topic }}, and has {{ $value | humanizeDuration }} left before Kafka may delete them.
      description: Raise the topic's retention, and see `reservoir logs persister`.
  - alert: RetainedWal
    expr: reservoir_slot_retained_wal_bytes > reservoir_slot_retained_wal_limit_bytes
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: PostgreSQL keeps {{ $value | humanize1024 }}B of its log for slot {{ $labels.slot }} of connector {{ $labels.connector }}.
      description: Get the connector running (see `reservoir connect status`), or remove it, which drops the slot.
  - alert: MissedRun
    expr: reservoir_job_overdue_seconds > ignoring (job_name) group_left () reservoir_overdue_limit_seconds
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: Job {{ $labels.job_name }} has been due for {{ $value | humanizeDuration }}, and no run has succeeded.
      description: See `reservoir job status NAME`, then run it with `reservoir job run NAME`.
  - alert: StreamFailing
    expr: reservoir_job_stream_failing > 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: Streaming job {{ $labels.job_name }} is failing, so its outputs stand still.
      description: See `reservoir job logs NAME`.
  - alert: RoleDown
    expr: reservoir_role_up < 1
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No copy of role {{ $labels.role }} is running.
      description: See `reservoir logs {{ $labels.role }}`.
  - alert: ConnectorFailing
    expr: reservoir_connector_failing > 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: Connector {{ $labels.connector }} is failing.
      description: See `reservoir connect status`.
  - alert: NotMeasured
    expr: reservoir_part_measured < 1
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: The metrics' part `{{ $labels.part }}` could not be measured in full, so its alerts may be missing.
      description: '`reservoir doctor` checks the servers.'
  - alert: ConsoleDown
    expr: up{job="reservoir"} == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The console at {{ $labels.instance }} gives no metrics, so no other alert can fire.
      description: See `reservoir status`, and the target's last error in Prometheus.
