title: An object moves to a version whose schema has a defaulted field that the old one lacks, and takes releases there
steps:
  - given:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: servers.$NS.example.com}
        spec:
          group: $NS.example.com
          scope: Namespaced
          names: {kind: Server, plural: servers}
          versions:
            - name: v1beta1
              served: true
              storage: false
              schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {port: {type: string}, note: {type: string}}}}}}
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {port: {type: string}, note: {type: string}, access: {type: string, default: deny}}}}}}
  - declare: [{apiVersion: $NS.example.com/v1beta1, kind: Server, metadata: {name: queue}, spec: {port: admin, note: old}}]
  - {live: servers.v1.$NS.example.com/queue, at: /metadata/uid, unchanged: true}
  - declare: [{apiVersion: $NS.example.com/v1, kind: Server, metadata: {name: queue}, spec: {port: admin, note: old}}]
  - quiet: true
  - declare: [{apiVersion: $NS.example.com/v1, kind: Server, metadata: {name: queue}, spec: {port: web, access: audit}}]
  - {live: servers.v1.$NS.example.com/queue, at: /spec, is: {port: web, access: audit}}
  - {live: servers.v1.$NS.example.com/queue, at: /metadata/uid, unchanged: true}
  - quiet: true
