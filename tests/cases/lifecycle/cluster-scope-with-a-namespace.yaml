title: A cluster-wide object is the same object with or without a namespace in its declaration, and may have a colon in its name
steps:
  - declare: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "$NS:reader", namespace: elsewhere}, rules: &rules [{apiGroups: [""], resources: [pods], verbs: [get]}]}]
  - &same {live: "clusterrole/$NS:reader", at: /metadata/uid, unchanged: true}
  - declare: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "$NS:reader"}, rules: *rules}]
  - kubectl: |-
      patch clusterrole/$NS:reader --type=json -p '[{"op":"add","path":"/rules/0/verbs/-","value":"delete"}]'
  - {live: "clusterrole/$NS:reader", at: /rules, is: *rules}
  - *same
  - declare: []
  - {live: "clusterrole/$NS:reader", absent: true}
