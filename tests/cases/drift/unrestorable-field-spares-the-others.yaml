title: Drift that the server will not undo recreates nothing and holds up no pruning, and other drift is still repaired
steps:
  - declare:
      - &conf {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, labels: {team: web}, annotations: {trueup.dev/recreate: "true"}}, data: {a: "1"}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: retired}}
  - &same {live: configmap/conf, at: /metadata/uid, unchanged: true}
  - kubectl: patch configmap/conf --type=merge --patch-file=/dev/stdin
    stdin: {immutable: true, data: {a: "2"}}
  - {reports: {Synced: Immutable}, mentions: [/data/a]}
  - kubectl: label configmap/conf --overwrite team=other
  - {live: configmap/conf, at: /metadata/labels/team, is: web}
  - declare: [*conf]
  - {live: configmap/retired, absent: true}
  - *same
