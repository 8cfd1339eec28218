title: A deny-all NetworkPolicy that is opened or narrowed by hand is closed again
steps:
  - declare: [{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, policyTypes: [Ingress], ingress: []}}]
  - kubectl: |-
      patch netpol/deny --type=merge -p '{"spec":{"ingress":[{}]}}'
  - {live: netpol/deny, at: /spec/ingress, absent: true}
  - kubectl: |-
      patch netpol/deny --type=merge -p '{"spec":{"podSelector":{"matchLabels":{"app":"none"}}}}'
  - {live: netpol/deny, at: /spec/podSelector, is: {}}
  - quiet: true
