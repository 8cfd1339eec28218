title: Deleting a Bundle leaves a lower wave alone until the higher one is gone
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: base, annotations: {trueup.dev/wave: "-1"}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: top, annotations: {trueup.dev/wave: "2"}}}
  - reports: {Synced: InSync}
  - kubectl: |-
      patch configmap/top -p '{"metadata":{"finalizers":["example.com/hold"]}}'
  - kubectl: |-
      delete bundles.trueup.dev/case --wait=false
  - {live: configmap/top, at: /metadata/deletionTimestamp}
  - sleep: 1
  - live: configmap/base
  - kubectl: |-
      patch configmap/top --type=merge -p '{"metadata":{"finalizers":null}}'
  - {live: configmap/base, absent: true}
  - {live: bundles.trueup.dev/case, absent: true}
