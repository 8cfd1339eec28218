title: A field last applied under a version that the CRD has since removed still goes when it is dropped
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: alerts.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Alert, plural: alerts}
          versions:
            - {name: v1beta1, served: true, storage: false, schema: &schema {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
            - {name: v1, served: true, storage: true, schema: *schema}
  - declare: [{apiVersion: $NS.example.com/v1beta1, kind: Alert, metadata: {name: pager}, spec: {level: info, muted: true}}]
  - {live: alerts.v1.$NS.example.com/pager, at: /metadata/uid, unchanged: true}
  - kubectl: patch crd/alerts.$NS.example.com --type=json --patch-file=/dev/stdin
    stdin: [{op: remove, path: /spec/versions/0}]
  - reports: {Synced: KindUnknown}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Alert, metadata: {name: pager}, spec: {level: error}}]
  - {live: alerts.v1.$NS.example.com/pager, at: /spec, is: {level: error}}
  - {live: alerts.v1.$NS.example.com/pager, at: /metadata/uid, unchanged: true}
  - quiet: true
