apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
          env:
            - {name: REGION, value: north}
            - {name: CURRENCY, value: EUR}
            - {name: TRIAL, value: "on"}
            - {name: THEME, value: light}
          resources:
            # The server stores this as 100m, which is not drift.
            requests: {cpu: 0.1}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {port: 80, targetPort: 8080}
