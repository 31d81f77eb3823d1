# Alerts on the metrics of `dftracerd serve --metrics-file`. Copy this file to the Prometheus
# server, name it in `rule_files`, and fit the thresholds to your file systems.
groups:
  - name: dftracer
    rules:
      - alert: MountIsHung
        expr: max by (instance, mount) (dftracer_io_longest_stall_seconds) > 120
        labels:
          severity: critical
        annotations:
          summary: "A call on {{ $labels.mount }} has not returned for {{ $value | humanizeDuration }} on {{ $labels.instance }}."
          description: "Run `dftracer-ctl status` as root on that node to see the calls."

      - alert: MetadataStorm
        expr: sum by (job_id, user, mount) (rate(dftracer_io_calls_total{op="metadata", mount!~"/|/tmp|/dev/shm"}[1m])) > 10000
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} makes {{ $value | humanize }} metadata calls a second on {{ $labels.mount }}."
          description: "That is over all its nodes. The job's summary names the folders."

      - alert: TracerLosesEvents
        expr: increase(dftracer_lost_events_total[10m]) > 0
        labels:
          severity: info
        annotations:
          summary: "dftracerd has lost events on {{ $labels.instance }}, so its counts may be too low."
          description: "The service's log names the recordings. A larger ring_size helps."

      - alert: TracerMetricsAreStale
        expr: time() - node_textfile_mtime_seconds{file=~".*dftracer.*"} > 120
        labels:
          severity: warning
        annotations:
          summary: "dftracerd no longer writes its metrics on {{ $labels.instance }}."
          description: "See `systemctl status dftracerd` on that node."
