title: A release that only respells a quantity is in sync, and recreates nothing
steps:
  - declare:
      - &range
        apiVersion: v1
        kind: ResourceQuota
        metadata: {name: budget, annotations: {trueup.dev/recreate: "true"}}
        spec: {hard: {requests.cpu: 500m}}
  - &same {live: resourcequota/budget, at: /metadata/uid, unchanged: true}
  - declare: [{<<: *range, spec: {hard: {requests.cpu: "0.5"}}}]
  - quiet: true
  - *same
