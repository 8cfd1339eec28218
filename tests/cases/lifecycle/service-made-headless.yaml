title: A Service that is declared headless is recreated when that is asked for
steps:
  - declare: [{apiVersion: v1, kind: Service, metadata: &meta {name: web, annotations: {trueup.dev/recreate: "true"}}, spec: {ports: [{port: 80}]}}]
  - declare: [{apiVersion: v1, kind: Service, metadata: *meta, spec: {clusterIP: None, ports: [{port: 80}]}}]
  - {live: service/web, at: /spec/clusterIP, is: None}
  - quiet: true
