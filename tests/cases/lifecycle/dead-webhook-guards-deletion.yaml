title: A Bundle can be deleted although its own dead webhook guards the deletion of its custom objects
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: gates.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Gate, plural: gates}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - declare:
      - {apiVersion: $NS.example.com/v1, kind: Gate, metadata: {name: north}}
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {name: $NS}
        webhooks:
          - name: hook.example.com
            admissionReviewVersions: [v1]
            sideEffects: None
            clientConfig: {service: {namespace: $NS, name: missing}}
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            rules: [{apiGroups: ["$NS.example.com"], apiVersions: [v1], resources: [gates], operations: [DELETE]}]
  - sleep: 2
  - kubectl: delete bundle/case --wait=false
  - {live: gates.$NS.example.com/north, absent: true}
  - {live: validatingwebhookconfiguration/$NS, absent: true}
  - {live: bundle/case, absent: true}
