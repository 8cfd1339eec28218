title: A Bundle that drops its own Namespace does not prune it while objects that name no namespace live there
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS, annotations: {trueup.dev/prune: "true"}}}
      - &prices {apiVersion: v1, kind: ConfigMap, metadata: {name: prices}}
  - {live: configmap/prices, at: /metadata/uid, unchanged: true}
  - declare: [*prices]
  - sleep: 1
  - {live: namespace/$NS, at: /metadata/deletionTimestamp, absent: true}
  - {live: configmap/prices, at: /metadata/uid, unchanged: true}
