title: A dropped Namespace stays while a dropped object in it is held
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-annex, annotations: {trueup.dev/prune: "true"}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: fix, namespace: $NS-annex}}
  - reports: {Synced: InSync}
  - declare: []
    options: {holds: [{kind: ConfigMap, name: fix, until: "2099-01-01T00:00:00Z"}]}
  - {live: namespace/$NS-annex, at: /status/phase, is: Active}
  - declare: []
  - {live: namespace/$NS-annex, absent: true}
