title: An owner that is not a controller is kept through a release, and does not keep the object from being pruned
steps:
  - given:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: cluster}}
      # This policy stands in for a controller: it sets an owner, with its real uid, on what gains the label "owned".
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          reinvocationPolicy: Never
          paramKind: {apiVersion: v1, kind: ConfigMap}
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE]}]
          matchConditions:
            - name: applies
              expression: >-
                has(object.metadata.labels) && 'owned' in object.metadata.labels && !(has(oldObject.metadata.labels) && 'owned' in oldObject.metadata.labels)
          mutations:
            - patchType: JSONPatch
              jsonPatch:
                expression: >-
                  [JSONPatch{op: "add", path: "/metadata/ownerReferences", value: [{"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"),
                  "name": dyn("cluster"), "uid": dyn(params.metadata.uid), "controller": dyn(false)}]}]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, paramRef: {name: cluster, namespace: $NS, parameterNotFoundAction: Allow}}
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: pool}, stringData: {size: "1"}}
  - sleep: 4
  - kubectl: label secret/pool owned=yes --field-manager=cluster-controller
  - &owned {live: secret/pool, at: /metadata/ownerReferences/0/name, is: cluster}
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: pool}, stringData: {size: "2"}}
  - {live: secret/pool, at: /data/size, is: Mg==}
  - *owned
  - declare: []
  - {live: secret/pool, absent: true}
