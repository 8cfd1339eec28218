title: A release that drops a custom object with its Secret and its rights prunes those only when it has been finalized
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: installs.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Install, plural: installs}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - declare:
      - {apiVersion: $NS.example.com/v1, kind: Install, metadata: {name: shop}}
      - {apiVersion: v1, kind: Secret, metadata: {name: login}}
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: installer}}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-installer}}
  - kubectl: patch installs.$NS.example.com/shop --type=merge --field-manager=installer --patch-file=/dev/stdin
    stdin: {metadata: {finalizers: [example.com/uninstall]}}
  - kubectl: patch bundle/case --type=merge --patch-file=/dev/stdin
    stdin: {spec: {resources: []}}
  - {live: installs.$NS.example.com/shop, at: /metadata/deletionTimestamp}
  - live: secret/login
  - live: serviceaccount/installer
  - live: clusterrole/$NS-installer
  - kubectl: patch installs.$NS.example.com/shop --type=merge --field-manager=installer --patch-file=/dev/stdin
    stdin: {metadata: {finalizers: null}}
  - {live: secret/login, absent: true}
  - {live: serviceaccount/installer, absent: true}
  - {live: clusterrole/$NS-installer, absent: true}
