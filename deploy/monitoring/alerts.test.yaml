# promtool test rules deploy/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: A sound installation raises no alert, and each alert is raised by its fault
    interval: 1m
    input_series:
      - {series: trueup_watcher_active, values: 1x30 0x40}
      - {series: trueup_partitions, values: 16x30 8x40}
      - {series: 'trueup_queue_depth{queue="repair_commands"}', values: 0x30}
      - {series: trueup_ready, values: 1x30 0x40}
      - {series: 'trueup_lacking{need="credentials"}', values: _x31 1x40}
      - {series: 'trueup_bundles{condition="Synced",reason="InSync"}', values: 9x70}
      - {series: 'trueup_bundles{condition="Synced",reason="Forbidden"}', values: 0x30 1x40}
      - {series: 'trueup_bundles{condition="Healthy",reason="Degraded"}', values: 0x30 1x40}
      - {series: 'trueup_objects{condition="Synced",reason="Contested"}', values: 0x30 1x40}
      - {series: 'trueup_repair_duration_seconds_bucket{le="0.01"}', values: 0+1x30 30x40}
      - {series: 'trueup_repair_duration_seconds_bucket{le="5"}', values: 0+1x71}
      - {series: 'trueup_repair_duration_seconds_bucket{le="+Inf"}', values: 0+1x71}
      - {series: 'trueup_api_requests_total{code="200"}', values: 0+9x71}
      - {series: 'trueup_api_requests_total{code="429"}', values: 0x30 0+9x40}
      - {series: trueup_resyncs_total, values: 16x30 16+16x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 29m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 65m, exp_samples: [{labels: "{}", value: 11}]}
