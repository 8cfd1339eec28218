title: A second port added beside a Service's one unnamed port stays, with the name that the first had to be given
steps:
  - declare: [{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80, targetPort: 8080}]}}]
  - kubectl: |-
      patch service/web --type=merge -p '{"spec":{"ports":[{"name":"a","port":80,"targetPort":1},{"name":"b","port":81}]}}'
  - {live: service/web, at: /spec/ports/port=80/targetPort, is: 8080}
  - {live: service/web, at: /spec/ports/port=81/name, is: b}
  - quiet: true
