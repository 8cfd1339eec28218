title: No hook runs before the dependencies are Ready
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: after, annotations: {helm.sh/hook: post-install}}, data: {v: one}}
    options: {dependsOn: [{name: base}]}
  - {reports: {Synced: Waiting}, mentions: [base]}
  - {live: configmap/after, absent: true}
  - given:
      - {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: base}, spec: {resources: []}}
  - live: configmap/after
  - reports: {RolledOut: Complete}
