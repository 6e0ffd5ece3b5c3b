# Against flapping: a rise must last 30 s, and pods go one a minute, after five minutes of lower demand.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: every-scaled-role
spec:
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 30
          policies: [{type: Pods, value: 4, periodSeconds: 60}]
        scaleDown:
          stabilizationWindowSeconds: 300
          policies: [{type: Pods, value: 1, periodSeconds: 60}]
