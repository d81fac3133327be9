# The config of the schedules in this folder. docs/watch.md has every key.
# As it stands, it runs the health checks and daily drift on what the receiver has stored.
version: 1

# To check the traces in a backend that you already have, with or without a receiver (docs/pull.md):
# sources:
#   - {backend: phoenix, url: "http://phoenix:6006", project: support}

# notify:
#   - slack: ${SLACK_WEBHOOK_URL}
