title: A Helm hook with no weight goes by its sync-wave
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: a, annotations: {helm.sh/hook: pre-install, argocd.argoproj.io/sync-wave: "2"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: b, annotations: {helm.sh/hook: pre-install, argocd.argoproj.io/sync-wave: "1"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
  - live: job/b
  - {live: job/a, absent: true}
  - kubectl: patch job/b --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - live: job/a
