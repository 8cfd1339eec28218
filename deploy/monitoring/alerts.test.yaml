# promtool test rules deploy/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: A sound installation raises no alert, and each alert is raised by its fault
    interval: 1m
    input_series:
      - {series: trueup_watcher_active, values: 1x30 0x40}
      - {series: trueup_fetcher_active, values: 1x30 0x40}
      - {series: trueup_partitions, values: 16x30 8x40}
      - {series: 'trueup_queue_depth{queue="repair_commands"}', values: 0x30}
      - {series: trueup_ready, values: 1x30 0x40}
      - {series: 'trueup_lacking{need="credentials"}', values: _x31 1x40}
      - {series: 'trueup_bundles{condition="Synced",reason="InSync"}', values: 9x70}
      - {series: 'trueup_bundles{condition="Synced",reason="Forbidden"}', values: 0x30 1x40}
      - {series: 'trueup_bundles{condition="Healthy",reason="Degraded"}', values: 0x30 1x40}
      - {series: 'trueup_bundles{condition="SourceReady",reason="Current"}', values: 9x70}
      - {series: 'trueup_bundles{condition="SourceReady",reason="Unauthorized"}', values: 0x30 1x40}
      - {series: 'trueup_objects{condition="Synced",reason="Contested"}', values: 0x30 1x40}
      - {series: 'trueup_repair_duration_seconds_bucket{le="0.01"}', values: 0+1x30 30x40}
      - {series: 'trueup_repair_duration_seconds_bucket{le="5"}', values: 0+1x71}
      - {series: 'trueup_repair_duration_seconds_bucket{le="+Inf"}', values: 0+1x71}
      - {series: 'trueup_api_requests_total{code="200"}', values: 0+9x71}
      - {series: 'trueup_api_requests_total{code="429"}', values: 0x30 0+9x40}
      - {series: trueup_resyncs_total, values: 16x30 16+16x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 29m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 65m, exp_samples: [{labels: "{}", value: 13}]}
  - name: A fetcher is missed only while a Bundle has a source
    interval: 1m
    input_series:
      - {series: 'trueup_bundles{condition="SourceReady",reason="Fetching"}', values: 0x10 2x20}
      - {series: 'trueup_fetcher_active{instance="active"}', values: _x20 1x10}
      - {series: 'trueup_fetcher_active{instance="standby"}', values: _x20 0x10}
    alert_rule_test:
      - {alertname: TrueupNoActiveFetcher, eval_time: 10m}
      - alertname: TrueupNoActiveFetcher
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No fetcher is active, so 2 Bundles do not follow their sources.
              description: Their last revisions are still defended. A fetcher's /readyz says what it lacks.
      - {alertname: TrueupNoActiveFetcher, eval_time: 25m}
  - name: A source that is pinned, or fails briefly, raises no alert
    interval: 1m
    input_series:
      - {series: 'trueup_bundles{condition="SourceReady",reason="Pinned"}', values: 1x30}
      - {series: 'trueup_bundles{condition="SourceReady",reason="Unreachable"}', values: 1x10 0x20}
      - {series: 'trueup_bundles{condition="SourceReady",reason="RenderFailed"}', values: 3x30}
    alert_rule_test:
      - {alertname: TrueupSourcesFailing, eval_time: 10m}
      - alertname: TrueupSourcesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, reason: RenderFailed}
            exp_annotations:
              summary: The sources of 3 Bundles are RenderFailed.
              description: Their last revisions are still defended. `trueup status NAME` gives the cause.
