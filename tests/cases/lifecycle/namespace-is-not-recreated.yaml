title: A Namespace whose label admission calls immutable is not deleted, and nobody is advised to recreate it
steps:
  - given:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          matchConstraints:
            objectSelector: {matchLabels: {case: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [UPDATE]}]
          validations:
            - message: the tenant label is immutable
              expression: >-
                object.metadata.labels.tenant == oldObject.metadata.labels.tenant
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, validationActions: [Deny]}
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-team, labels: {case: $NS, tenant: red}}}
  - {live: namespace/$NS-team, at: /metadata/uid, unchanged: true}
  - sleep: 3
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-team, labels: {case: $NS, tenant: blue}}}
  - {reports: {Synced: Immutable}, hides: [trueup.dev/recreate]}
  # Recreation alone does not make a Namespace one that may be deleted.
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-team, labels: {case: $NS, tenant: blue}, annotations: {trueup.dev/recreate: "true"}}}
  - reports: {Synced: Immutable}
  - {live: namespace/$NS-team, at: /metadata/uid, unchanged: true}
  - {live: namespace/$NS-team, at: /metadata/deletionTimestamp, absent: true}
