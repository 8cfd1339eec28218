title: A held object is neither pruned nor made again until the hold is lifted
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: pump}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: valve}}]
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: valve}}]
    options: {holds: [{kind: ConfigMap, name: pump, until: "2099-01-01T00:00:00Z"}, {kind: ConfigMap, name: valve, until: "2099-01-01T00:00:00+02:00"}]}
  - kubectl: |-
      delete configmap/valve
  - reports: {Synced: Held}
  - live: configmap/pump
  - {live: configmap/valve, absent: true}
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: valve}}]
  - {live: configmap/pump, absent: true}
  - live: configmap/valve
