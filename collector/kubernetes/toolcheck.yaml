apiVersion: v1
kind: Service
metadata:
  name: toolcheck
spec:
  clusterIP: None
  # A receiver that is behind says so itself, with a retry delay, and its pages still work.
  publishNotReadyAddresses: true
  selector: {app: toolcheck}
  ports:
    - {name: grpc, port: 4317}
    - {name: http, port: 4318}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toolcheck
spec:
  serviceName: toolcheck
  replicas: 1 # each has a store of its own, so more than one needs balance.yaml
  selector:
    matchLabels: {app: toolcheck}
  template:
    metadata:
      labels: {app: toolcheck}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: toolcheck
          image: otel_toolcheck
          args: [serve, --host, 0.0.0.0, --retain, 30d]
          env:
            - name: TOOLCHECK_TOKEN
              valueFrom:
                secretKeyRef: {name: toolcheck, key: token}
          ports:
            - {name: grpc, containerPort: 4317}
            - {name: http, containerPort: 4318}
          # The port opens only after an upgrade has migrated the store.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
