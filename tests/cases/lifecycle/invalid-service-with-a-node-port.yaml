title: A Service with a fixed node port that may be recreated is not deleted for an invalid change, and is for a valid one
steps:
  - declare:
      - &door {apiVersion: v1, kind: Service, metadata: {name: door, annotations: {trueup.dev/recreate: "true"}}, spec: {type: LoadBalancer, loadBalancerClass: example.com/a, ports: [{port: 80, nodePort: 30072}]}}
  - &same {live: service/door, at: /metadata/uid, unchanged: true}
  - declare: [{<<: *door, spec: {type: LoadBalancer, loadBalancerClass: example.com/a, sessionAffinity: Sometimes, ports: [{port: 80, nodePort: 30072}]}}]
  - reports: {Synced: Invalid}
  - *same
  - declare: [{<<: *door, spec: {type: LoadBalancer, loadBalancerClass: example.com/b, ports: [{port: 80, nodePort: 30072}]}}]
  - {live: service/door, at: /spec/loadBalancerClass, is: example.com/b}
  - {live: service/door, at: /spec/ports/0/nodePort, is: 30072}
