title: A Service that declares an empty clusterIP and a node port of 0 keeps what the server allocates
steps:
  - declare: [{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: 0, targetPort: 0}]}}]
  - &port {live: service/web, at: /spec/ports/0/nodePort, unchanged: true}
  - declare: [{apiVersion: v1, kind: Service, metadata: {name: web, labels: {a: b}}, spec: {type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: 0, targetPort: 0}]}}]
  - quiet: true
  - *port
