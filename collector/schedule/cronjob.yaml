# For the StatefulSet of ../kubernetes/toolcheck.yaml. The job opens the file of its store, so it runs on the same node.
# ../kustomization.yaml sets its image, and makes its config from watch.yaml. With `sources` there, it pulls first.
# `toolcheck serve --config` does the same work with no job.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: toolcheck-watch
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  jobTemplate:
    spec:
      backoffLimit: 0 # the next job catches up
      activeDeadlineSeconds: 1800 # or one job that hangs would hold up all later ones
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext: {runAsUser: 10001, runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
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
                # The variables that watch.yaml names, and a backend's credentials.
                - secretRef: {name: toolcheck-notify, optional: true}
              resources:
                requests: {cpu: 250m, memory: 512Mi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: config, mountPath: /config, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: store-toolcheck-0}
            - name: config
              configMap: {name: toolcheck-config}
