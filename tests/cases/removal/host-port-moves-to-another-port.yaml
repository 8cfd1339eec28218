title: A host port moves to another container port in a DaemonSet that Helm made
steps:
  - kubectl: apply --server-side --field-manager=helm -f -
    stdin:
      apiVersion: v1
      kind: List
      items: &first
        - apiVersion: apps/v1
          kind: DaemonSet
          metadata: {name: relay}
          spec:
            selector: {matchLabels: {app: relay}}
            template:
              metadata: {labels: {app: relay}}
              spec:
                containers: [{name: app, image: "relay:1", ports: [{containerPort: 7000, hostPort: 17000}]}]
  - declare: *first
  - quiet: true
  - declare:
      - apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: relay}
        spec:
          selector: {matchLabels: {app: relay}}
          template:
            metadata: {labels: {app: relay}}
            spec:
              containers: [{name: app, image: "relay:1", ports: [{containerPort: 7001, hostPort: 17000}]}]
  - {live: daemonset/relay, at: /spec/template/spec/containers/0/ports, is: [{containerPort: 7001, hostPort: 17000, protocol: TCP}]}
  - quiet: true
