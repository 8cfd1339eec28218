title: A Bundle waits for one that is missing and then not ready, and still repairs drift when that one later fails
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a: "1"}}]
    options: {dependsOn: [{name: base}]}
  - {reports: {Synced: Waiting}, mentions: [base]}
  - given: [{apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: base}, spec: {health: [{kind: ConfigMap, healthy: "has(self.data.up)"}], resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {a: "1"}}]}}]
  - live: configmap/db
  - {live: configmap/app, absent: true}
  - kubectl: |-
      patch configmap/db -p '{"data":{"up":"yes"}}'
  - live: configmap/app
  - kubectl: |-
      patch configmap/db -p '{"data":{"up":null}}'
  - {live: bundles.trueup.dev/base, at: /status/conditions/type=Ready/status, is: "False"}
  - kubectl: |-
      patch configmap/app -p '{"data":{"a":"2"}}'
  - {live: configmap/app, at: /data/a, is: "1"}
