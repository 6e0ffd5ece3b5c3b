apiVersion: v1
kind: Service
metadata:
  name: registry
spec:
  selector: {app.kubernetes.io/component: registry}
  ports: [{port: 8081}]
---
apiVersion: v1
kind: Service
metadata:
  name: connect
spec:
  selector: {app.kubernetes.io/component: connect}
  ports: [{port: 8083}]
---
apiVersion: v1
kind: Service
metadata:
  name: sql
spec:
  selector: {app.kubernetes.io/component: sql}
  ports: [{port: 5439}]
---
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: {app.kubernetes.io/component: console}
  ports: [{port: 8080}]
  sessionAffinity: ClientIP # a page and its socket belong to one process
