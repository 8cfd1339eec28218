title: An object that moves to another namespace is made there and pruned here
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "1"}}]
  - given: [{apiVersion: v1, kind: Namespace, metadata: {name: $NS-b}}]
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota, namespace: $NS-b}, data: {a: "1"}}]
  - {live: configmap/rota, absent: true}
  - kubectl: |-
      get configmap/rota -n $NS-b
