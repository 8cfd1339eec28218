title: A change that admission silently undoes on update is Immutable, and the object is recreated when that is asked for
steps:
  - given:
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: {name: $NS-fixed}
        spec:
          reinvocationPolicy: Never
          matchConstraints:
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]
          mutations:
            - patchType: JSONPatch
              jsonPatch: {expression: '[JSONPatch{op: "add", path: "/data/zone", value: oldObject.data.zone}]'}
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: {name: $NS-fixed}
        spec: {policyName: $NS-fixed, matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}
  - sleep: 4
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {zone: east}}]
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {zone: west}}]
  - {reports: {Synced: Immutable}, mentions: [data.zone]}
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: site, annotations: {trueup.dev/recreate: "true"}}, data: {zone: west}}]
  - {live: configmap/site, at: /data/zone, is: west}
  - quiet: true
