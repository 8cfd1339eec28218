title: An entry without a name is invalid and stops all pruning, while other objects are still applied
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}]
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {generateName: old-}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: new}}]
  - reports: {Synced: Invalid}
  - live: configmap/new
  - live: configmap/old
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}]
  - {live: configmap/old, absent: true}
