title: A dropped finalizer and label go from an adopted ConfigMap, and a key moves from binaryData to data
steps:
  - given: [&cm {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, finalizers: [example.com/a, example.com/b], labels: {a: b}}, binaryData: {k: eA==}}]
  - declare: [*cm]
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf, finalizers: [example.com/b]}, data: {k: x}}]
  - {live: configmap/conf, at: /data/k, is: x}
  - {live: configmap/conf, at: /metadata/finalizers, is: [example.com/b]}
  - {live: configmap/conf, at: /metadata/labels, absent: true}
  - quiet: true
