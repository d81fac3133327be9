#!/usr/bin/env bash
# Install Phoenix, chdb, Langfuse's client and Jaeger, once, and print their folder. Needs Python and Go.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
jaeger=github.com/jaegertracing/jaeger/cmd/jaeger
version=v1.75.0
langfuse=langfuse==5.3.0

key=$({ echo "$version $langfuse" && cat "$here/requirements.txt"; } | cksum | cut -d' ' -f1)
folder=${XDG_CACHE_HOME:-$HOME/.cache}/otel_toolcheck/backends-$key
mkdir -p "$folder/source"

build_jaeger() {
  [ ! -x "$folder/jaeger" ] || return 0
  cd "$folder/source"
  [ -f go.mod ] || go mod init backends
  go get -tool "$jaeger@$version"
  # The flags of collector/build.sh, so that the two share what they can of Go's build cache.
  CGO_ENABLED=0 go build -trimpath -gcflags=all=-dwarf=false -ldflags='-s -w' -o "$folder/jaeger" "$jaeger"
}

build_jaeger >&2 &
building=$!
if [ ! -f "$folder/venv/.installed" ]; then
  "${PYTHON:-python3}" -m venv "$folder/venv"
  "$folder/venv/bin/pip" install --quiet --no-compile --requirement "$here/requirements.txt" >&2
  # Only its API client is used, so the newer OpenTelemetry SDK that it asks for is not needed.
  "$folder/venv/bin/pip" install --quiet --no-compile --no-deps "$langfuse" backoff >&2
  touch "$folder/venv/.installed"
fi
wait "$building"
echo "$folder"
