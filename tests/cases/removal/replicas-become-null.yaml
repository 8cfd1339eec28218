title: A StatefulSet whose replicas become null in the declaration keeps their number
steps:
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db}
        spec:
          replicas: 5
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:1"}]
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db}
        spec:
          replicas: null
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:2"}]
  - {live: statefulset/db, at: /spec/template/spec/containers/0/image, is: "db:2"}
  - &five {live: statefulset/db, at: /spec/replicas, is: 5}
  - declare:
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db}
        spec:
          selector: {matchLabels: {app: db}}
          template:
            metadata: {labels: {app: db}}
            spec:
              containers: [{name: app, image: "db:3"}]
  - {live: statefulset/db, at: /spec/template/spec/containers/0/image, is: "db:3"}
  - *five
