title: Objects of two waves that are dropped together are deleted from the higher wave down
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: base}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: top, finalizers: [example.com/hold], annotations: {trueup.dev/wave: "2"}}}
  - reports: {Synced: InSync}
  - declare: []
  - {live: configmap/top, at: /metadata/deletionTimestamp}
  - live: configmap/base
  - kubectl: |-
      patch configmap/top --type=merge -p '{"metadata":{"finalizers":null}}'
  - {live: configmap/base, absent: true}
  - reports: {Synced: InSync}
