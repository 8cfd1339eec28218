title: A budget whose minAvailable is swapped by hand for maxUnavailable gets it back, and its selector stays
steps:
  - declare: [{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}]
  - kubectl: |-
      patch pdb/web --type=merge --field-manager=tuner -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'
  - kubectl: |-
      patch pdb/web --type=merge -p '{"spec":{"minAvailable":null,"maxUnavailable":"50%"}}'
  - {live: pdb/web, at: /spec/minAvailable, is: 1}
  - {live: pdb/web, at: /spec, is: {minAvailable: 1, selector: {matchLabels: {app: web}}, unhealthyPodEvictionPolicy: AlwaysAllow}}
  - quiet: true
