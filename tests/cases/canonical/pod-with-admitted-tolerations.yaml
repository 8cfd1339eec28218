title: A bare Pod whose tolerations admission extends is in sync, and its image is repaired and released in place
steps:
  - declare: [{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {tolerations: [{key: spot, operator: Exists}], containers: [{name: app, image: "web:1", resources: {limits: {cpu: 0.5}}}]}}]
  - quiet: true
  - kubectl: |-
      set image pod/web app=web:9
  - {live: pod/web, at: /spec/containers/0/image, is: "web:1"}
  - declare: [{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {tolerations: [{key: spot, operator: Exists}], containers: [{name: app, image: "web:2", resources: {limits: {cpu: 0.5}}}]}}]
  - quiet: true
  - {live: pod/web, at: /spec/containers/0/image, is: "web:2"}
