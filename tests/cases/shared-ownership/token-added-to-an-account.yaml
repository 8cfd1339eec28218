title: A token that a controller lists in a ServiceAccount's secrets stays when the declared ones change and go
steps:
  - declare:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}, secrets: [{name: registry}]}
  - kubectl: patch serviceaccount/builder --type=json --field-manager=kube-controller-manager --patch-file=/dev/stdin
    stdin: [{op: add, path: /secrets/-, value: {name: builder-token}}]
  - quiet: true
  - declare:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}, secrets: [{name: mirror}]}
  - {live: serviceaccount/builder, at: /secrets/name=registry, absent: true}
  - {live: serviceaccount/builder, at: /secrets/name=builder-token}
  - declare:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}}
  - {live: serviceaccount/builder, at: /secrets, is: [{name: builder-token}]}
