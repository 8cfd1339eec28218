title: Preflight refuses an immutable change, an unknown kind and an invalid hook, and runs no hook meanwhile
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: task, annotations: {trueup.dev/wave: "1"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
    options: {rollout: {preflight: true}}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: task, annotations: {trueup.dev/wave: "1"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:2"}]}}}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {trueup.dev/hook: pre-upgrade}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
    options: {rollout: {preflight: true}}
  - {reports: {RolledOut: Refused, Synced: Invalid}, mentions: [task, cannot be changed in place]}
  - {live: job/migrate, absent: true}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
      - {apiVersion: $NS.example.com/v1, kind: Kiln, metadata: {name: a}}
    options: {rollout: {preflight: true}}
  - {reports: {RolledOut: Refused}, mentions: [does not serve]}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
      - {apiVersion: batch/v1, kind: Job, metadata: {name: verify, annotations: {trueup.dev/hook: post-upgrade}}, spec: {parallelism: -1, template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
    options: {rollout: {preflight: true}}
  - {reports: {RolledOut: Refused}, mentions: [verify, parallelism]}
  - {live: configmap/conf, at: /data/v, is: one}
  - live: job/task
