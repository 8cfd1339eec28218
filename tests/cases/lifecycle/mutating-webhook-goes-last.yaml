title: A mutating webhook listed first does not block the custom objects that come with it and their CRD
steps:
  - declare:
      # Its Service does not exist, so every call fails.
      - apiVersion: admissionregistration.k8s.io/v1
        kind: MutatingWebhookConfiguration
        metadata: {name: $NS}
        webhooks:
          - name: hook.example.com
            admissionReviewVersions: [v1]
            sideEffects: None
            clientConfig: {service: {namespace: $NS, name: missing}}
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            rules: [{apiGroups: ["$NS.example.com"], apiVersions: [v1], resources: [issuers], operations: [CREATE]}]
      - {apiVersion: $NS.example.com/v1, kind: Issuer, metadata: {name: inside}}
      - {apiVersion: $NS.example.com/v1, kind: Issuer, metadata: {name: outside}}
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: issuers.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Issuer, plural: issuers}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - live: issuers.$NS.example.com/inside
  - live: issuers.$NS.example.com/outside
  - live: mutatingwebhookconfiguration/$NS
  - quiet: true
