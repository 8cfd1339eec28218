title: Argo CD's HookSucceeded waits for the whole rollout, so that a retry still has what it needs
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: helper, annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookSucceeded}}, data: {v: one}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: check, annotations: {argocd.argoproj.io/hook: PostSync}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
  - live: job/check
  - kubectl: patch job/check --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", failed: 1, conditions: [{type: FailureTarget, status: "True", reason: BackoffLimitExceeded}, {type: Failed, status: "True", reason: BackoffLimitExceeded}]}}
  - reports: {RolledOut: Failed}
  - live: configmap/helper
  - kubectl: annotate bundles.trueup.dev/case trueup.dev/refresh=again
  - {reports: {RolledOut: Progressing}, mentions: [waits for the post-install hook]}
  - kubectl: patch job/check --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - reports: {RolledOut: Complete}
  - {live: configmap/helper, absent: true}
