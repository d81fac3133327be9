# kubectl create secret generic toolcheck --from-literal=token="$(openssl rand -hex 16)"
# kubectl apply -k collector
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/toolcheck.yaml
  - kubernetes/collector.yaml
  - schedule/cronjob.yaml
configMapGenerator:
  - name: collector-config
    files: [config.yaml]
  - name: collector-environment
    literals:
      - BACKEND_ENDPOINT=http://your-backend:4318
  - name: toolcheck-config
    files: [schedule/watch.yaml] # list your contract files here too
images:
  - name: otel_toolcheck
    newName: your-registry.example/otel_toolcheck # where you pushed the image that the Dockerfile builds
    newTag: 0.2.0
