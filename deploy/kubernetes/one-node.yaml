# The marketplace keeps SQLite files with a write-ahead log, which only processes of one machine can share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-role-that-may-open-them
spec:
  template:
    metadata:
      labels: {one-node: "true"}
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {one-node: "true"}
