title: A release that takes the name of a port that someone added removes that port and keeps their other one
steps:
  - declare: [{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: 80}]}}]
  - kubectl: |-
      patch service/web --field-manager=mesh -p '{"spec":{"ports":[{"name":"metrics","port":9000},{"name":"admin","port":9001}]}}'
  - declare: [{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: 80}, {name: metrics, port: 9090}]}}]
  - {live: service/web, at: /spec/ports/name=metrics/port, is: 9090}
  - {live: service/web, at: /spec/ports/name=admin/port, is: 9001}
  - quiet: true
