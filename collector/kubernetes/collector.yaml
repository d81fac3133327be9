apiVersion: v1
kind: Service
metadata:
  name: collector
spec:
  selector: {app: collector}
  ports:
    - {name: grpc, port: 4317, appProtocol: grpc}
    - {name: http, port: 4318}
---
# A StatefulSet, so that a pod that moves takes its queue along.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: collector
spec:
  serviceName: collector
  replicas: 2
  selector:
    matchLabels: {app: collector}
  template:
    metadata:
      labels: {app: collector}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib:0.165.0
          args: [--config, /etc/otelcol/config.yaml]
          envFrom:
            - configMapRef: {name: collector-environment}
          env:
            - {name: COLLECTOR_HOST, value: 0.0.0.0}
            - {name: TOOLCHECK_TOKEN, valueFrom: {secretKeyRef: {name: toolcheck, key: token}}}
          ports:
            - {name: grpc, containerPort: 4317}
            - {name: http, containerPort: 4318}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 1Gi} # a quarter above the memory limiter's
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol}
            - {name: queue, mountPath: /var/lib/otelcol}
      volumes:
        - {name: config, configMap: {name: collector-config}}
  volumeClaimTemplates:
    - metadata: {name: queue}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}} # four queues of 2 GiB, and the overhead of their files
