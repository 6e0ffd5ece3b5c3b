# What the pods of all roles have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-role
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named reservoir-... would set variables that read as settings
      shareProcessNamespace: true # so that the pause process reaps orphans
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: init
          image: reservoir
          command: [reservoir, init]
          envFrom: &settings
            - configMapRef: {name: settings}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: project, mountPath: /project, subPath: project}
            - {name: project, mountPath: /home/reservoir, subPath: home}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
      containers:
        - name: role
          image: reservoir
          envFrom: *settings
          securityContext: *confined
          volumeMounts: *mounts
          ports:
            - {name: health, containerPort: 8079}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        - name: project
          persistentVolumeClaim: {claimName: project}
        - name: secrets
          secret: {secretName: reservoir, defaultMode: 288} # 0440
        - name: tmp
          emptyDir: {}
