title: A field that was edited by hand in Observe and then dropped goes when the Bundle enforces again
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1", b: "1"}}]
  - {declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1", b: "1"}}], options: {mode: Observe}}
  - kubectl: |-
      patch configmap/conf -p '{"data":{"b":"2"}}'
  - {declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1"}}], options: {mode: Observe}}
  - reports: {Synced: Drifted}
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1"}}]
  - {live: configmap/conf, at: /data, is: {a: "1"}}
