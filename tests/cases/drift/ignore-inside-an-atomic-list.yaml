title: An ignored field inside an Ingress's rules outlasts a repair and a release, and is put back when the rule is lifted
steps:
  - declare: [&ingress {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {rules: [{host: a.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: blue, port: {number: 80}}}}]}}]}}]
    options: &ignore {ignore: [{kind: Ingress, paths: ["/spec/rules/*/http/paths/*/backend/service/name"]}]}
  - kubectl: |-
      patch ingress/web --type=json -p '[{"op":"replace","path":"/spec/rules/0/http/paths/0/backend/service/name","value":"green"},{"op":"replace","path":"/spec/rules/0/host","value":"b.example.com"}]'
  - {live: ingress/web, at: /spec/rules/0/host, is: a.example.com}
  - &green {live: ingress/web, at: /spec/rules/0/http/paths/0/backend/service/name, is: green}
  - declare: [&next {<<: *ingress, metadata: {name: web, labels: {release: two}}}]
    options: *ignore
  - *green
  - declare: [*next]
  - {<<: *green, is: blue}
