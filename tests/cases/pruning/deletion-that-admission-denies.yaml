title: A prune that admission denies is reported, is remembered across a release, and happens once it is allowed
steps:
  - given:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [DELETE]}]
          validations:
            - message: deletion needs a confirmation
              expression: >-
                has(oldObject.metadata.labels) && 'confirmed' in oldObject.metadata.labels
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, validationActions: [Deny]}
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: guarded}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
  - sleep: 3
  - declare: []
  - {live: configmap/plain, absent: true}
  - {reports: {Synced: Invalid}, mentions: [guarded]}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: later}}
  - live: configmap/later
  - kubectl: label secret/guarded confirmed=yes
  - {live: secret/guarded, absent: true}
  - reports: {Synced: InSync}
