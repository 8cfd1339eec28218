title: A dropped Namespace is not pruned while a suspended Bundle declares something in it
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-shared, annotations: {trueup.dev/prune: "true"}}}
  - given:
      - {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: neighbour}, spec: {resources: [{apiVersion: v1, kind: Secret, metadata: {name: theirs, namespace: $NS-shared}}]}}
  - {live: bundle/neighbour, at: /status/conditions/type=Synced/reason, is: InSync}
  - kubectl: patch bundle/neighbour --type=merge --patch-file=/dev/stdin
    stdin: {spec: {suspend: true}}
  - {live: bundle/neighbour, at: /status/conditions/type=Synced/reason, is: Suspended}
  - declare: []
  - sleep: 2
  - {live: namespace/$NS-shared, at: /metadata/deletionTimestamp, absent: true}
  - kubectl: get secret/theirs -n $NS-shared
