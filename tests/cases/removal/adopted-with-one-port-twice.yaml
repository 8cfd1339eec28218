title: Adopting a Deployment that lists one port number twice keeps the declared port, through a release
steps:
  - given:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", ports: [{name: side, containerPort: 9000}, {name: rpc, containerPort: 9000}]}]
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:1", ports: [{name: rpc, containerPort: 9000}]}]
  - quiet: true
  - declare:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: shop}
        spec:
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers: [{name: app, image: "shop:2", ports: [{name: rpc, containerPort: 9000}]}]
  - {live: deployment/shop, at: /spec/template/spec/containers/0/image, is: "shop:2"}
  - {live: deployment/shop, at: /spec/template/spec/containers/0/ports/name=rpc/containerPort, is: 9000}
  - quiet: true
