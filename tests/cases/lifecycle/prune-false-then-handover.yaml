title: With prune off a dropped object stays, and another Bundle that declares it gets it
steps:
  - {declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "1"}}], options: {prune: false}}
  - {declare: [], options: {prune: false}}
  - reports: {Synced: InSync}
  - live: configmap/rota
  - given: [{apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: heir}, spec: {resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "2"}}]}}]
  - {live: configmap/rota, at: /data/a, is: "2"}
  - {live: bundles.trueup.dev/heir, at: /status/conditions/type=Synced/reason, is: InSync}
