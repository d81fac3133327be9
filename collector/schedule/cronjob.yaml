# For the StatefulSet of ../kubernetes/toolcheck.yaml. The job opens the file of its store, so it runs on the same node.
# `toolcheck serve --config` does the same work with no job.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: toolcheck-watch
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # the next job catches up
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsUser: 10001, runAsNonRoot: true, fsGroup: 10001}
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {app: toolcheck}
          containers:
            - name: watch
              image: otel_toolcheck
              # Exit status 1 means that an alert is open: the job itself worked.
              command:
                - sh
                - -c
                - toolcheck watch --once --config /config/watch.yaml --db /data/traces.duckdb || test $? -eq 1
              envFrom:
                - secretRef: {name: toolcheck-notify}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: config, mountPath: /config, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: store-toolcheck-0}
            - name: config
              configMap: {name: toolcheck-config}
