title: Defaults inside a mutating webhook's rules are not drift, and a repair of the rules keeps the injected certificate
steps:
  - declare:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: MutatingWebhookConfiguration
        metadata: {name: $NS}
        webhooks:
          - name: hook.example.com
            admissionReviewVersions: [v1]
            sideEffects: None
            clientConfig: {service: {namespace: $NS, name: missing}}
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
            rules: [{apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE]}]
  - quiet: true
  - kubectl: patch mutatingwebhookconfiguration/$NS --type=json --field-manager=ca-injector --patch-file=/dev/stdin
    stdin: [{op: add, path: /webhooks/0/clientConfig/caBundle, value: Y2VydA==}]
  - kubectl: patch mutatingwebhookconfiguration/$NS --type=json --patch-file=/dev/stdin
    stdin: [{op: replace, path: /webhooks/0/rules/0/scope, value: Cluster}]
  - {live: mutatingwebhookconfiguration/$NS, at: /webhooks/0/rules/0/scope, is: "*"}
  - {live: mutatingwebhookconfiguration/$NS, at: /webhooks/0/clientConfig/caBundle, is: Y2VydA==}
  - quiet: true
