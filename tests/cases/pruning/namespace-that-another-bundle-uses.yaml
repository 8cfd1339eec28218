title: Deleting a Bundle does not take a Namespace in which another Bundle declares something
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-shared, annotations: {trueup.dev/prune: "true"}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}
  - given:
      - {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: neighbour}, spec: {resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: $NS-shared}}]}}
  - {live: bundle/neighbour, at: /status/conditions/type=Synced/reason, is: InSync}
  - kubectl: delete bundle/case --wait=false
  - {live: configmap/mine, absent: true}
  - sleep: 2
  - {live: namespace/$NS-shared, at: /metadata/deletionTimestamp, absent: true}
  - kubectl: get configmap/theirs -n $NS-shared
