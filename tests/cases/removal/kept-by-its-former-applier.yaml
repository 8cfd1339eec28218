title: A dropped entry that an operator's own apply still holds is named, and goes when that manager is superseded later
steps:
  - kubectl: apply --server-side --field-manager=old-operator -f -
    stdin: &web
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: &selector {matchLabels: {app: web}}
        template:
          metadata: &labels {labels: {app: web}}
          spec: {containers: [{name: app, image: "web:1", env: [{name: A, value: a}, {name: B, value: b}]}]}
  - declare: [*web]
  - declare:
      - &without
        <<: *web
        spec:
          selector: *selector
          template: {metadata: *labels, spec: {containers: [{name: app, image: "web:1", env: [{name: A, value: a}]}]}}
  - quiet: true
  - {reports: {Synced: InSync}, mentions: [env/name=B, old-operator, supersedes]}
  - {live: deployment/web, at: /spec/template/spec/containers/0/env/1/name, is: B}
  - declare: [*without]
    options: {supersedes: [old-operator]}
  - {live: deployment/web, at: /spec/template/spec/containers/0/env, is: [{name: A, value: a}]}
  - {reports: {Synced: InSync}, hides: [supersedes]}
  - quiet: true
