title: A Service is not deleted for an immutable change when admission would refuse to create its successor
steps:
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: door, annotations: {trueup.dev/recreate: "true"}}, spec: {ports: [{port: 80}]}}
  - given:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE]}]
          validations:
            - message: new services need a team
              expression: >-
                has(object.metadata.labels) && 'team' in object.metadata.labels
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, validationActions: [Deny]}
  - {live: service/door, at: /metadata/uid, unchanged: true}
  - sleep: 3
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: door, annotations: {trueup.dev/recreate: "true"}}, spec: {clusterIP: None, ports: [{port: 80}]}}
  - sleep: 1
  - {live: service/door, at: /metadata/uid, unchanged: true}
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: door, labels: {team: shop}, annotations: {trueup.dev/recreate: "true"}}, spec: {clusterIP: None, ports: [{port: 80}]}}
  - {live: service/door, at: /spec/clusterIP, is: None}
