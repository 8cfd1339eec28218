title: A host declared empty in a custom object keeps what its controller fills in, until a release declares one
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: routes.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Route, plural: routes}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Route, metadata: {name: shop}, spec: {host: "", to: shop}}]
  - kubectl: patch routes.$NS.example.com/shop --type=merge --field-manager=router --patch-file=/dev/stdin
    stdin: {spec: {host: shop.apps.example.com}}
  - quiet: true
  - &host {live: routes.$NS.example.com/shop, at: /spec/host, is: shop.apps.example.com}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Route, metadata: {name: shop}, spec: {host: "", to: storefront}}]
  - {live: routes.$NS.example.com/shop, at: /spec/to, is: storefront}
  - *host
  - {reports: {Synced: InSync}, mentions: [/spec/host]}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Route, metadata: {name: shop}, spec: {host: www.example.com, to: storefront}}]
  - {<<: *host, is: www.example.com}
