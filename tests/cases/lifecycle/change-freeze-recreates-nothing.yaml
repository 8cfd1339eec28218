title: A policy that forbids updates for a while does not get an object deleted, although it may be recreated
steps:
  - given:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: ["apps"], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}]
          validations:
            - message: no releases during the sale
              expression: >-
                object.spec == oldObject.spec
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, validationActions: [Deny]}
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop, annotations: {trueup.dev/recreate: "true"}}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1"}]
  - {live: deployment/shop, at: /metadata/uid, unchanged: true}
  - sleep: 3
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop, annotations: {trueup.dev/recreate: "true"}}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:2"}]
  - {live: deployment/shop, at: /metadata/uid, unchanged: true}
  - reports: {Synced: Invalid}
  - kubectl: delete validatingadmissionpolicybinding/$NS
  - {live: deployment/shop, at: /spec/template/spec/containers/0/image, is: "shop:2"}
  - {live: deployment/shop, at: /metadata/uid, unchanged: true}
