title: A StatefulSet that is recreated for another pod management policy leaves its pod running
steps:
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db, annotations: {trueup.dev/recreate: "true"}}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:1"}]
  - given:
      - {apiVersion: v1, kind: Pod, metadata: {name: db-0, labels: {app: db}}, spec: {containers: [{name: app, image: "db:1"}]}}
      # This policy stands in for a controller: it sets an owner, with its real uid, on what gains the label "owned".
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS}
        spec:
          reinvocationPolicy: Never
          paramKind: {apiVersion: apps/v1, kind: StatefulSet}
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
                  [JSONPatch{op: "add", path: "/metadata/ownerReferences", value: [{"apiVersion": dyn("apps/v1"), "kind": dyn("StatefulSet"),
                  "name": dyn("db"), "uid": dyn(params.metadata.uid), "controller": dyn(true)}]}]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS}
        spec: {policyName: $NS, paramRef: {name: db, namespace: $NS, parameterNotFoundAction: Allow}}
  - sleep: 5
  - kubectl: label pod/db-0 owned=yes --field-manager=kube-controller-manager
  - {live: pod/db-0, at: /metadata/ownerReferences/0/uid}
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db, annotations: {trueup.dev/recreate: "true"}}
        spec:
          podManagementPolicy: Parallel
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:1"}]
  - {live: statefulset/db, at: /spec/podManagementPolicy, is: Parallel}
  - quiet: true
  - {live: pod/db-0, at: /metadata/deletionTimestamp, absent: true}
