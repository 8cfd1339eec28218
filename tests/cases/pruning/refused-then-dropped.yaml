title: Of two objects whose declarations are refused and then dropped, the Bundle's own is pruned and a stranger's is not
steps:
  - given:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, immutable: true, data: {a: "1"}}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: ours}, immutable: true, data: {a: "1"}}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: ours}, immutable: true, data: {a: "2"}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, immutable: true, data: {a: "2"}}
  - reports: {Synced: Immutable}
  - declare: []
  - {live: configmap/ours, absent: true}
  - {live: configmap/theirs, at: /data/a, is: "1"}
