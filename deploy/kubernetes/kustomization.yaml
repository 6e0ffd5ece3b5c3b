# Reservoir's roles, against your own Kafka, HDFS, search server and PostgreSQL. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reservoir

resources:
  - project.yaml
  - roles.yaml
  - services.yaml
  - scaling.yaml

images:
  - name: reservoir
    newName: registry.example.com/reservoir # where you pushed the image of deploy/Dockerfile
    newTag: 0.1.0

configMapGenerator:
  - name: settings
    envs: [settings.env]

patches:
  - path: pod.yaml
    target: {kind: Deployment}
  - path: one-node.yaml
    target: {kind: Deployment, labelSelector: "app.kubernetes.io/component notin (connect, persister)"}
  - path: steady.yaml
    target: {kind: ScaledObject}
