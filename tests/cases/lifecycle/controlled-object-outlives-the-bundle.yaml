title: A Service that a controller has taken over is let go when the Bundle is deleted
steps:
  - given:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: canary}}
      # This policy stands in for a controller: it sets an owner, with its real uid, on what gains the label "owned".
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          reinvocationPolicy: Never
          paramKind: {apiVersion: v1, kind: ConfigMap}
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [UPDATE]}]
          matchConditions:
            - name: applies
              expression: >-
                has(object.metadata.labels) && 'owned' in object.metadata.labels && !(has(oldObject.metadata.labels) && 'owned' in oldObject.metadata.labels)
          mutations:
            - patchType: JSONPatch
              jsonPatch:
                expression: >-
                  [JSONPatch{op: "add", path: "/metadata/ownerReferences", value: [{"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"),
                  "name": dyn("canary"), "uid": dyn(params.metadata.uid), "controller": dyn(true)}]}]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, paramRef: {name: canary, namespace: $NS, parameterNotFoundAction: Allow}}
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: door}, spec: {ports: [{port: 80}]}}
      - {apiVersion: v1, kind: Secret, metadata: {name: plain}}
  - sleep: 4
  - kubectl: label service/door owned=yes --field-manager=canary-controller
  - {live: service/door, at: /metadata/ownerReferences/0/uid}
  - kubectl: delete bundle/case --wait=false
  - {live: bundle/case, absent: true}
  - {live: secret/plain, absent: true}
  - {live: service/door, at: /spec/ports/0/port, is: 80}
