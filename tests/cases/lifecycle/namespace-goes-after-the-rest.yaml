title: Deleting a Bundle takes its Namespace only when the rest is gone, and its accounts after that
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-preview, annotations: {trueup.dev/prune: "true"}}}
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: cleaner}}
      - {apiVersion: v1, kind: Service, metadata: {name: door}, spec: {ports: [{port: 80}]}}
  - kubectl: patch service/door --type=merge --field-manager=cloud --patch-file=/dev/stdin
    stdin: {metadata: {finalizers: [example.com/balancer]}}
  - kubectl: delete bundle/case --wait=false
  - {live: service/door, at: /metadata/deletionTimestamp}
  - {live: namespace/$NS-preview, at: /metadata/deletionTimestamp, absent: true}
  - live: serviceaccount/cleaner
  - live: bundle/case
  - kubectl: patch service/door --type=merge --field-manager=cloud --patch-file=/dev/stdin
    stdin: {metadata: {finalizers: null}}
  - {live: namespace/$NS-preview, absent: true}
  - {live: bundle/case, absent: true}
  - {live: serviceaccount/cleaner, absent: true}
  - {live: service/door, absent: true}
