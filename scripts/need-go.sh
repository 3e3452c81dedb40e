#!/usr/bin/env bash
# Makes sure that there is a Go that can build roost. From 1.21 on, Go fetches the
# version that go.mod asks for by itself.
set -euo pipefail

if [[ $(uname -s) != Linux ]]; then
  echo "roost runs machines on Linux only, and this is $(uname -s)." >&2
  exit 1
fi
"$(dirname "$0")/need-packages.sh" go=golang-go

if ! problem=$(go list -m 2>&1) || [[ $(go env GOVERSION) =~ ^go1\.(1?[0-9]|20)(\.|$) ]]; then
  echo "roost needs Go $(sed -n 's/^go //p' go.mod), which this host's Go cannot supply: $problem" >&2
  echo "Install it from https://go.dev/dl, then try again." >&2
  exit 1
fi
