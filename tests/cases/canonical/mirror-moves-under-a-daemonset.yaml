title: When admission's mirror changes, a DaemonSet is not rolled, and its next repair settles on the new mirror
steps:
  - kubectl: annotate namespace/$NS example.com/mirror=east.example.com
  - given:
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          reinvocationPolicy: Never
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: ["apps"], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}]
          matchConditions:
            - name: applies
              expression: >-
                !object.spec.template.spec.containers[0].image.contains('/')
          mutations:
            - patchType: JSONPatch
              jsonPatch:
                expression: >-
                  [JSONPatch{op: "replace", path: "/spec/template/spec/containers/0/image", value: namespaceObject.metadata.annotations["example.com/mirror"] + "/" + object.spec.template.spec.containers[0].image}]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS}
  - sleep: 4
  - declare:
      - apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: logs}
        spec:
          selector: {matchLabels: {app: logs}}
          template:
            metadata: {labels: {app: logs}}
            spec:
              containers: [{name: app, image: "logs:1"}]
  - &image {live: daemonset/logs, at: /spec/template/spec/containers/0/image, is: "east.example.com/logs:1"}
  - kubectl: annotate namespace/$NS --overwrite example.com/mirror=west.example.com
  - kubectl: label daemonset/logs seen=yes --field-manager=inventory
  - quiet: true
  - *image
  - kubectl: set image daemonset/logs app=other.example.com/logs:9
  - {<<: *image, is: "west.example.com/logs:1"}
  - quiet: true
