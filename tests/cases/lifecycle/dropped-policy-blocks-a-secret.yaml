title: A release that drops a policy is not blocked by it, even for a Secret, whose errors are withheld
steps:
  - declare:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: $NS-frozen}
        spec: {policyName: $NS-frozen, validationActions: [Deny]}
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: $NS-frozen}
        spec:
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
          validations: [{expression: "false"}]
      # The binding goes last, so this one is made.
      - &first {apiVersion: v1, kind: Secret, metadata: {name: first}}
  - reports: {Synced: InSync}
  - sleep: 4
  - declare: [*first, {apiVersion: v1, kind: Secret, metadata: {name: second}}]
  - live: secret/second
  - quiet: true
