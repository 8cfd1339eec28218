title: An object declared as never to be deleted outlives the Bundle although someone removed the mark during a hold
steps:
  - declare: [&cm {apiVersion: v1, kind: ConfigMap, metadata: {name: takings, annotations: {trueup.dev/prune: "false"}}}]
  - {declare: [*cm], options: {holds: [{kind: ConfigMap, name: takings, until: "2099-01-01T00:00:00Z"}]}}
  - kubectl: |-
      annotate configmap/takings trueup.dev/prune-
  - declare: []
  - sleep: 1
  - live: configmap/takings
