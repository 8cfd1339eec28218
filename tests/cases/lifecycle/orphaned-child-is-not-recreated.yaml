title: An object whose declared owner has gone is not deleted for a recreation that could not follow
steps:
  - given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: child}, immutable: true, data: {a: "1"}}]
  - &same {live: configmap/child, at: /metadata/uid, unchanged: true}
  - declare:
      - apiVersion: v1
        kind: ConfigMap
        metadata:
          name: child
          annotations: {trueup.dev/recreate: "true"}
          ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: 11111111-2222-3333-4444-555555555555}]
        data: {a: "2"}
  - {reports: {Synced: Invalid}, mentions: [parent]}
  - *same
