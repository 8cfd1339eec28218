title: A renamed Service gets the node port of the old one, which is pruned first, while another leftover waits
steps:
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: door}, spec: &spec {type: NodePort, ports: [{port: 80, nodePort: 30071}]}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: door}}
  - declare:
      - {apiVersion: v1, kind: Service, metadata: {name: gate}, spec: *spec}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}
  - {live: service/gate, at: /spec/ports/0/nodePort, is: 30071}
  - {live: service/door, absent: true}
  - live: configmap/door
