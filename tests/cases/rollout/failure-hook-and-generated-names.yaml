title: A SyncFail hook runs only after a failure, and a hook may have a generateName
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: restore, annotations: {argocd.argoproj.io/hook: SyncFail}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
  - reports: {RolledOut: Complete}
  - {live: job/restore, absent: true}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: restore, annotations: {argocd.argoproj.io/hook: SyncFail}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-, annotations: {argocd.argoproj.io/hook: PreSync}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: verify, annotations: {argocd.argoproj.io/hook: PreSync}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
  - {reports: {Synced: Waiting}, mentions: [migrate-]}
  - live: job/verify
  - kubectl: patch job/verify --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True"}]}}
  - {reports: {RolledOut: Failed}, mentions: [verify]}
  - live: job/restore
  - kubectl: patch job/restore --subresource=status --type=merge --patch-file=/dev/stdin
    stdin: {status: {startTime: "2024-03-01T10:00:00Z", completionTime: "2024-03-01T10:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}
  - {live: configmap/conf, at: /data/v, is: one}
