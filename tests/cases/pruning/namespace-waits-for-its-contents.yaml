title: A dropped Namespace stays while the Bundle declares something in it, and goes when that is dropped too
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-app, annotations: {trueup.dev/prune: "true"}}}
      - &inside {apiVersion: v1, kind: ConfigMap, metadata: {name: inside, namespace: $NS-app}}
  - quiet: true
  - declare: [*inside]
  - sleep: 1
  - {live: namespace/$NS-app, at: /metadata/deletionTimestamp, absent: true}
  - kubectl: get configmap/inside -n $NS-app
  - declare: []
  - {live: namespace/$NS-app, absent: true}
