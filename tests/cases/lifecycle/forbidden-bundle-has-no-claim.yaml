title: A Bundle without rights learns no owner, and does not keep an object from being pruned
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "1"}}]
  - kubectl: |-
      create serviceaccount nobody
  - given: [{apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: nosy}, spec: {serviceAccountName: nobody, resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {a: "2"}}]}}]
  - {live: bundles.trueup.dev/nosy, at: /status/conditions/type=Synced/reason, is: Forbidden}
  - declare: []
  - {live: configmap/rota, absent: true}
  - reports: {Synced: InSync}
