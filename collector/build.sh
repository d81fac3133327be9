#!/usr/bin/env bash
# Build the Collector of manifest.yaml with the official builder, once, and print its path. Needs Go.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
builder=go.opentelemetry.io/collector/cmd/builder@v0.165.0

key=$({ echo "$builder" && cat "$here/manifest.yaml"; } | cksum | cut -d' ' -f1)
folder=${XDG_CACHE_HOME:-$HOME/.cache}/otel_toolcheck/collector-$key
binary=$folder/otelcol-toolcheck

if [ ! -x "$binary" ]; then
  command -v go >/dev/null || { echo "error: building the Collector needs Go on the PATH" >&2 && exit 2; }
  mkdir -p "$folder"
  work=$(mktemp -d "$folder/build.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  export CGO_ENABLED=0
  (cd "$work" && go run "$builder" --config "$here/manifest.yaml" --skip-compilation) >&2
  # Debug information takes a good part of the compiler's time, and the link strips it anyway.
  (cd "$work/source" && go build -trimpath -gcflags=all=-dwarf=false -ldflags='-s -w' -o "$work/binary" .) >&2
  mv "$work/binary" "$binary"
fi
echo "$binary"
