title: A declared owner reference is set, is not put back once it is removed, and does not keep its object from being pruned
steps:
  - given:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: parent}}
      # This policy stands in for the user, who would look up the uid and write it into the declaration.
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          reinvocationPolicy: Never
          paramKind: {apiVersion: v1, kind: ConfigMap}
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: ["trueup.dev"], apiVersions: [v1alpha1], resources: [bundles], operations: [CREATE, UPDATE]}]
          matchConditions:
            - name: applies
              expression: >-
                size(object.spec.resources) == 1
          mutations:
            - patchType: JSONPatch
              jsonPatch:
                expression: >-
                  [JSONPatch{op: "replace", path: "/spec/resources/0/metadata/ownerReferences/0/uid", value: params.metadata.uid}]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, paramRef: {name: parent, namespace: $NS, parameterNotFoundAction: Allow}}
  - sleep: 5
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: child, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: unknown, controller: true}]}}
  - {live: secret/child, at: /metadata/ownerReferences/0/name, is: parent}
  - kubectl: patch secret/child --type=merge --field-manager=backup-tool --patch-file=/dev/stdin
    stdin: {metadata: {ownerReferences: null}}
  - quiet: true
  - {live: secret/child, at: /metadata/ownerReferences, absent: true}
  - declare: []
  - {live: secret/child, absent: true}
