title: A Bundle that leaves its objects runs no delete hook
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: drop, annotations: {argocd.argoproj.io/hook: PostDelete}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
    options: {deletionPolicy: Orphan}
  - reports: {RolledOut: Complete}
  - kubectl: delete bundle/case
  - {live: job/drop, absent: true}
  - {live: configmap/conf, at: /data/v, is: one}
