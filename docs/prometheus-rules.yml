# Example rules for servers that run under `opscope run --metrics`. Set the thresholds for your own models and users.
groups:
  - name: opscope-fleet
    rules:
      - record: job:opscope_generated_tokens:rate5m
        expr: sum by (job) (rate(opscope_generated_tokens_total[5m]))
      - record: job:opscope_request_first_token_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (job, le) (rate(opscope_request_first_token_seconds_bucket[5m])))
      - record: instance:opscope_request_per_token_seconds:mean5m
        expr: rate(opscope_request_per_token_seconds_sum[5m]) / (rate(opscope_request_per_token_seconds_count[5m]) > 0)

  - name: opscope-alerts
    rules:
      - alert: NotScraped
        # The server has ended, or only its metrics-server has.
        expr: up{job="llama"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} serves no metrics."
      - alert: RequestsQueueUp
        expr: opscope_requests_waiting > 0
        for: 5m
        annotations:
          summary: "Requests have been waiting for a slot on {{ $labels.instance }} for 5 minutes."
      - alert: FirstTokenIsSlow
        expr: job:opscope_request_first_token_seconds:p95_5m > 5
        for: 10m
        annotations:
          summary: "One request in 20 of {{ $labels.job }} waits more than 5 s for its first token."
      - alert: SlowerThanItsPeers
        expr: >
          instance:opscope_request_per_token_seconds:mean5m
          > on (job) group_left 1.5 * quantile by (job) (0.5, instance:opscope_request_per_token_seconds:mean5m)
        for: 15m
        annotations:
          summary: "Tokens take half as long again on {{ $labels.instance }} as on the job's median server."
      - alert: LastingFinding
        # Those that are left out only say what limits a healthy server.
        expr: opscope_finding{id!~"largest-cost|bandwidth-bound"} == 1
        for: 15m
        annotations:
          summary: "{{ $labels.instance }} has the finding {{ $labels.id }}. `opscope top` shows its evidence and advice."
      - alert: FiguresAreIncomplete
        expr: >
          opscope_following == 0 or opscope_lag_seconds > 120 or opscope_capture_disk_free_bytes < 1e9
          or increase(opscope_lost_records_total[10m]) > 0
        annotations:
          summary: "opscope on {{ $labels.instance }} cannot keep up, or its disk is nearly full."
