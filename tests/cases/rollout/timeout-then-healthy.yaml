title: A rollout that has timed out goes on when its hook ends after all
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {trueup.dev/hook: pre-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
    options: {rollout: {timeout: 1s}}
  - {reports: {RolledOut: Failed}, mentions: [migrate, within 1s]}
  - live: job/migrate
  - kubectl: patch job/migrate --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - {live: configmap/conf, at: /data/v, is: one}
  - reports: {RolledOut: Complete}
  - quiet: true
