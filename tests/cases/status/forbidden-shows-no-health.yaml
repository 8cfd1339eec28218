title: An object that the account may not write shows no health, phase or drift, even in Observe
steps:
  - kubectl: |-
      create serviceaccount nobody
  - given: [{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "web:1"}]}}]
  - kubectl: |-
      patch pod/web --subresource=status -p '{"status":{"phase":"Failed","message":"private-words"}}'
  - declare: [{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "web:2"}]}}]
    options: {serviceAccountName: nobody, mode: Observe}
  - {reports: {Synced: Forbidden}, hides: [private-words, Degraded, Failed, /image]}
