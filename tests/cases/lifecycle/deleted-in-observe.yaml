title: A Bundle deleted in Observe leaves its objects without tracking, for another to adopt whole
steps:
  - declare: [&cm {apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "1", b: "2"}}]
  - {declare: [], options: {mode: Observe}}
  - {reports: {Synced: Drifted}, mentions: [rota]}
  - kubectl: |-
      delete bundles.trueup.dev/case --timeout=20s
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "3"}}]
  - {live: configmap/rota, at: /data, is: {a: "3", b: "2"}}
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "4"}}]
  - {live: configmap/rota, at: /data, is: {a: "4", b: "2"}}
