# Each role gets as many pods as the console's `reservoir_workers_wanted` says, up to `maxReplicaCount`.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: console
spec:
  secretTargetRef:
    - {parameter: token, name: reservoir-metrics, key: token}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: persister
spec:
  scaleTargetRef: {name: persister}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: console}
      metadata:
        url: http://console.reservoir.svc:8080/metrics?part=scaling
        authMode: bearer
        format: prometheus
        valueLocation: reservoir_workers_wanted{role="persister"}
        targetValue: "1"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: connect
spec:
  scaleTargetRef: {name: connect}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: console}
      metadata:
        url: http://console.reservoir.svc:8080/metrics?part=scaling
        authMode: bearer
        format: prometheus
        valueLocation: reservoir_workers_wanted{role="connect"}
        targetValue: "1"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: marketplace
spec:
  scaleTargetRef: {name: marketplace}
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: {name: console}
      metadata:
        url: http://console.reservoir.svc:8080/metrics?part=scaling
        authMode: bearer
        format: prometheus
        valueLocation: reservoir_workers_wanted{role="marketplace"}
        targetValue: "1"
