title: A ClusterIP Service that is made a LoadBalancer with source ranges by hand becomes a ClusterIP Service again
steps:
  - declare: [{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: ClusterIP, ports: [{port: 80}]}}]
  - kubectl: |-
      patch service/web -p '{"spec":{"type":"LoadBalancer","externalTrafficPolicy":"Local","loadBalancerSourceRanges":["192.0.2.0/24"]}}'
  - {live: service/web, at: /spec/type, is: ClusterIP}
  - quiet: true
