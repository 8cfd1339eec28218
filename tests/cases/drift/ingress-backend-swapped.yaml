title: An Ingress default backend that is swapped by hand for a resource is swapped back, and an added class stays
steps:
  - declare: [{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {defaultBackend: &back {service: {name: web, port: {number: 80}}}}}]
  - kubectl: |-
      patch ingress/web --type=merge --field-manager=classer -p '{"spec":{"ingressClassName":"edge"}}'
  - kubectl: |-
      patch ingress/web --type=merge -p '{"spec":{"defaultBackend":{"service":null,"resource":{"kind":"Bucket","name":"b"}}}}'
  - {live: ingress/web, at: /spec, is: {defaultBackend: *back, ingressClassName: edge}}
