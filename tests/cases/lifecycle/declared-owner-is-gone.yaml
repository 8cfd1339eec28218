title: An exported object whose declared owner does not exist is not made again each time the garbage collector takes it
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
      - apiVersion: v1
        kind: Secret
        metadata:
          name: exported
          ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: long-gone, uid: 11111111-2222-3333-4444-555555555555}]
  - sleep: 5
  - {reports: {}, hides: [Contested]}
  - {live: secret/exported, absent: true}
  - live: configmap/plain
