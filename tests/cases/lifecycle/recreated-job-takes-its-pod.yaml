title: A Job that is recreated does not leave its old pod running beside the new one
steps:
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {trueup.dev/recreate: "true"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "migrate:1"}]}}}}
  - given:
      - {apiVersion: v1, kind: Pod, metadata: {name: migrate-old}, spec: {containers: [{name: run, image: "migrate:1"}]}}
      # This policy stands in for a controller: it sets an owner, with its real uid, on what gains the label "owned".
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          reinvocationPolicy: Never
          paramKind: {apiVersion: batch/v1, kind: Job}
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}]
          matchConditions:
            - name: applies
              expression: >-
                has(object.metadata.labels) && 'owned' in object.metadata.labels && !(has(oldObject.metadata.labels) && 'owned' in oldObject.metadata.labels)
          mutations:
            - patchType: JSONPatch
              jsonPatch:
                expression: >-
                  [JSONPatch{op: "add", path: "/metadata/ownerReferences", value: [{"apiVersion": dyn("batch/v1"), "kind": dyn("Job"),
                  "name": dyn("migrate"), "uid": dyn(params.metadata.uid), "controller": dyn(true)}]}]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, paramRef: {name: migrate, namespace: $NS, parameterNotFoundAction: Allow}}
  - sleep: 5
  - kubectl: label pod/migrate-old owned=yes --field-manager=kube-controller-manager
  - {live: pod/migrate-old, at: /metadata/ownerReferences/0/uid}
  - declare:
      - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {trueup.dev/recreate: "true"}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "migrate:2"}]}}}}
  - {live: job/migrate, at: /spec/template/spec/containers/0/image, is: "migrate:2"}
  - {live: pod/migrate-old, absent: true}
