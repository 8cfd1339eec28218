title: A request that admission raises to its minimum is no fight, and a larger one set by hand is still drift
steps:
  - given:
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          reinvocationPolicy: Never
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: ["apps"], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}]
          matchConditions:
            - name: applies
              expression: >-
                object.spec.template.spec.containers[0].resources.requests.cpu in ['10m', '20m']
          mutations:
            - patchType: JSONPatch
              jsonPatch:
                expression: >-
                  [JSONPatch{op: "replace", path: "/spec/template/spec/containers/0/resources/requests/cpu", value: "250m"}]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS}
  - sleep: 4
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db, annotations: {trueup.dev/recreate: "true"}}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:1", resources: {requests: {cpu: 10m}}}]
  - &cpu {live: statefulset/db, at: /spec/template/spec/containers/0/resources/requests/cpu, is: 250m}
  - {live: statefulset/db, at: /metadata/uid, unchanged: true}
  # The declaration changes, and the stored object does not.
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db, annotations: {trueup.dev/recreate: "true"}}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:1", resources: {requests: {cpu: 20m}}}]
  - {live: statefulset/db, at: /metadata/uid, unchanged: true}
  - quiet: true
  - kubectl: set resources statefulset/db --requests=cpu=2
  - *cpu
  - quiet: true
