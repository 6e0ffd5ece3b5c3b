# The project's folder and the user's caches, which all pods share. `flock` must work on it across nodes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: project
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}
