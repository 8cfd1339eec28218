# Prometheus rules for one installation of trueup. For the Prometheus Operator, use them as the spec of a PrometheusRule.
groups:
  - name: trueup
    rules:
      - alert: TrueupNoActiveWatcher
        expr: absent(trueup_watcher_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No watcher is active, so no drift is seen.
          description: A watcher's /readyz says what it lacks.
      - alert: TrueupPartitionsUnattended
        expr: (sum(trueup_partitions) or vector(0)) < 16
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The differs are up to date on only {{ $value }} of 16 partitions, so some Bundles are not defended.
          description: Check that a differ and a watcher are running and connected to NATS.
      - alert: TrueupNoApplier
        expr: absent(trueup_queue_depth{queue="repair_commands"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No applier is taking commands, so nothing is written.
          description: An applier's /readyz says what it lacks.
      - alert: TrueupNoActiveFetcher
        expr: sum(trueup_bundles{condition="SourceReady"}) > 0 unless on () trueup_fetcher_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No fetcher is active, so {{ $value }} Bundles do not follow their sources.
          description: Their last revisions are still defended. A fetcher's /readyz says what it lacks.
      - alert: TrueupBlind
        expr: trueup_lacking == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks {{ $labels.need }}, and cannot do its job."
          description: Its /readyz and its log give the cause. A replica that is well has taken over, if there is one.
      - alert: TrueupServiceNotReady
        expr: trueup_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          description: Its /readyz and its log say what it lacks.
      - alert: TrueupBundlesNotSynced
        expr: >-
          sum by (reason) (trueup_bundles{condition="Synced",
          reason=~"Invalid|Forbidden|KindUnknown|FieldsDropped|Immutable|OwnedElsewhere"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Bundles are {{ $labels.reason }}."
          description: "`trueup status -A` lists them, and `trueup status NAME` gives the way out."
      - alert: TrueupBundlesUnhealthy
        expr: sum by (reason) (trueup_bundles{condition="Healthy", reason=~"Degraded|StatusPruned"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Bundles are {{ $labels.reason }}."
          description: "`trueup status -A` lists them."
      - alert: TrueupSourcesFailing
        expr: >-
          sum by (reason) (trueup_bundles{condition="SourceReady",
          reason=~"Unreachable|Unauthorized|NotFound|Unverified|RenderFailed|Empty"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The sources of {{ $value }} Bundles are {{ $labels.reason }}.
          description: Their last revisions are still defended. `trueup status NAME` gives the cause.
      - alert: TrueupFight
        expr: sum(trueup_objects{condition="Synced", reason="Contested"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing {{ $value }} declared objects.
          description: The Bundle's status names the rival. Stop it, or add the path to `ignore`.
      - alert: TrueupSlowRepairs
        expr: histogram_quantile(0.9, sum by (le) (rate(trueup_repair_duration_seconds_bucket[10m]))) > 1.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One repair in ten takes over 1.5 s.
          description: A repair's trace shows whether the time goes to the API server or to trueup.
      - alert: TrueupApiErrors
        expr: >-
          sum(rate(trueup_api_requests_total{code=~"0|429|502|503|504"}[5m])) / sum(rate(trueup_api_requests_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server fails or throttles {{ $value | humanizePercentage }} of trueup's requests.
          description: Look at the API server's health, and at its priority and fairness settings.
      - alert: TrueupFrequentResyncs
        expr: sum(increase(trueup_resyncs_total[15m])) > 160
        labels: {severity: warning}
        annotations:
          summary: The differs keep losing track of the watcher.
          description: NATS may be dropping messages, or the watcher restarting.
