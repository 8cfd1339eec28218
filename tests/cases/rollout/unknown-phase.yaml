title: A revision with an unknown hook phase writes and prunes nothing
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {v: one}}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {trueup.dev/hook: before}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
  - {reports: {RolledOut: Refused, Synced: Invalid}, mentions: [migrate, unknown phase]}
  - {live: configmap/conf, at: /data/v, is: one}
  - {live: configmap/old, at: /data/v, is: one}
  - {live: job/migrate, absent: true}
