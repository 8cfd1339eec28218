# The columns read a status that no controller can write, since the status subresource is missing.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quorums.demo.trueup.dev
spec:
  group: demo.trueup.dev
  scope: Namespaced
  names: {kind: Quorum, plural: quorums}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Members, type: integer, jsonPath: .status.readyMembers}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                members: {type: integer}
            status:
              type: object
              properties:
                phase: {type: string}
                readyMembers: {type: integer}
