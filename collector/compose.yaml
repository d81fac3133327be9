# Agents send to localhost:4317 or :4318. The receiver's pages and metrics are at localhost:8318.
#   TOOLCHECK_TOKEN=$(openssl rand -hex 16) BACKEND_ENDPOINT=https://tracing.example.com docker compose up --build
name: toolcheck

services:
  toolcheck:
    build:
      context: ..
      dockerfile: collector/Dockerfile
    command: [serve, --host, 0.0.0.0, --retain, 30d]
    environment:
      TOOLCHECK_TOKEN: ${TOOLCHECK_TOKEN:?set a token for the receiver}
    ports: ["127.0.0.1:8318:4318"]
    volumes: [store:/data]
    stop_grace_period: 30s
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config, /etc/otelcol/config.yaml]
    environment:
      COLLECTOR_HOST: 0.0.0.0
      TOOLCHECK_TOKEN: ${TOOLCHECK_TOKEN}
      BACKEND_ENDPOINT: ${BACKEND_ENDPOINT:?set the OTLP/HTTP address of your tracing backend}
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes: ["./config.yaml:/etc/otelcol/config.yaml:ro", queue:/var/lib/otelcol]
    depends_on:
      queue-owner: {condition: service_completed_successfully}
    restart: unless-stopped

  # A new volume belongs to root, and the Collector's image has no shell to change that.
  queue-owner:
    image: busybox:1.37
    command: [chown, "10001:10001", /var/lib/otelcol]
    volumes: [queue:/var/lib/otelcol]

volumes:
  store:
  queue:
