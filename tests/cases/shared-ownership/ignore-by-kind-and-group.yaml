title: An ignore rule that names a kind with its group covers that kind, and not its namesake in another group
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: ingresses.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Ingress, plural: ingresses}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - declare:
      - {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: door}, spec: {ingressClassName: blue, rules: [{host: shop.example.com}]}}
      - {apiVersion: $NS.example.com/v1, kind: Ingress, metadata: {name: door}, spec: {ingressClassName: blue}}
    options: {ignore: [{kind: Ingress.networking.k8s.io, paths: [/spec/ingressClassName]}]}
  - kubectl: patch ingresses.networking.k8s.io/door --type=merge --field-manager=switcher --patch-file=/dev/stdin
    stdin: {spec: {ingressClassName: green}}
  - kubectl: patch ingresses.$NS.example.com/door --type=merge --field-manager=switcher --patch-file=/dev/stdin
    stdin: {spec: {ingressClassName: green}}
  - {live: ingresses.$NS.example.com/door, at: /spec/ingressClassName, is: blue}
  - {live: ingresses.networking.k8s.io/door, at: /spec/ingressClassName, is: green}
  - quiet: true
