title: A stub status in the declaration never overwrites the controller's, even where status is no subresource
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
  - declare: [{apiVersion: $NS.example.com/v1, kind: Route, metadata: {name: shop}, spec: {to: shop}, status: {ingress: []}}]
  - kubectl: patch routes.$NS.example.com/shop --type=merge --field-manager=router --patch-file=/dev/stdin
    stdin: {status: {ingress: [{router: main}]}}
  - quiet: true
  - declare: [{apiVersion: $NS.example.com/v1, kind: Route, metadata: {name: shop}, spec: {to: storefront}, status: {ingress: []}}]
  - {live: routes.$NS.example.com/shop, at: /spec/to, is: storefront}
  - {live: routes.$NS.example.com/shop, at: /status/ingress, is: [{router: main}]}
