title: A hook that is deleted as it finishes has run, and one that is deleted before has failed
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {trueup.dev/hook: pre-install}}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: verify, annotations: {trueup.dev/hook: post-install}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
  - live: job/migrate
  - kubectl: patch job/migrate --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - kubectl: delete job/migrate
  - {live: configmap/conf, at: /data/v, is: one}
  - live: job/verify
  - {reports: {Synced: Waiting}, mentions: [verify]}
  - kubectl: delete job/verify
  - {reports: {RolledOut: Failed}, mentions: [deleted before]}
  - {live: job/migrate, absent: true}
