# One Deployment for each role; pod.yaml has the rest. None sets `replicas`, which would undo KEDA's at each apply.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: registry
  labels: {app.kubernetes.io/component: registry}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: registry}
  template:
    metadata:
      labels: {app.kubernetes.io/component: registry}
    spec:
      containers:
        - name: role
          command: [reservoir, run, registry]
          env: [{name: RESERVOIR_STACK_ADVERTISED_HOST, value: registry}]
          resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: connect
  labels: {app.kubernetes.io/component: connect}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: connect}
  template:
    metadata:
      labels: {app.kubernetes.io/component: connect}
    spec:
      containers:
        - name: role
          command: [reservoir, run, connect]
          env: [{name: RESERVOIR_STACK_ADVERTISED_HOST, value: connect}]
          resources: {requests: {cpu: 1000m, memory: 512Mi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: persister
  labels: {app.kubernetes.io/component: persister}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: persister}
  template:
    metadata:
      labels: {app.kubernetes.io/component: persister}
    spec:
      containers:
        - name: role
          command: [reservoir, run, persister]
          resources: {requests: {cpu: 1000m, memory: 1Gi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: upkeep
  labels: {app.kubernetes.io/component: upkeep}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: upkeep}
  template:
    metadata:
      labels: {app.kubernetes.io/component: upkeep}
    spec:
      containers:
        - name: role
          command: [reservoir, run, upkeep]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vault
  labels: {app.kubernetes.io/component: vault}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: vault}
  template:
    metadata:
      labels: {app.kubernetes.io/component: vault}
    spec:
      containers:
        - name: role
          command: [reservoir, run, vault]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobs
  labels: {app.kubernetes.io/component: jobs}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: jobs}
  template:
    metadata:
      labels: {app.kubernetes.io/component: jobs}
    spec:
      containers:
        - name: role
          command: [reservoir, run, jobs]
          resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 4Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: marketplace
  labels: {app.kubernetes.io/component: marketplace}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: marketplace}
  template:
    metadata:
      labels: {app.kubernetes.io/component: marketplace}
    spec:
      containers:
        - name: role
          command: [reservoir, run, marketplace]
          resources: {requests: {cpu: 1000m, memory: 512Mi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandboxes
  labels: {app.kubernetes.io/component: sandboxes}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: sandboxes}
  template:
    metadata:
      labels: {app.kubernetes.io/component: sandboxes}
    spec:
      containers:
        - name: role
          command: [reservoir, run, sandboxes]
          resources: {requests: {cpu: 10m, memory: 64Mi}, limits: {memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sql
  labels: {app.kubernetes.io/component: sql}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: sql}
  template:
    metadata:
      labels: {app.kubernetes.io/component: sql}
    spec:
      containers:
        - name: role
          command: [reservoir, run, sql]
          env: [{name: RESERVOIR_STACK_ADVERTISED_HOST, value: sql}]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 6Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
  labels: {app.kubernetes.io/component: console}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/component: console}
    spec:
      containers:
        - name: role
          command: [reservoir, run, console]
          env: [{name: RESERVOIR_STACK_ADVERTISED_HOST, value: console}]
          resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 6Gi}}
