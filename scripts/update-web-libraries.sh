#!/usr/bin/env bash
# Copies the console's libraries from npm into the tree, unchanged and with their
# licences. To take a newer one, change its version here and run this.
set -euo pipefail
cd "$(dirname "$0")/../internal/frontend/console/static/third_party"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Usage: take DIRECTORY PACKAGE@VERSION FILE...
take() {
  local dir=$1 package=$2 archive
  shift 2
  archive=$(npm pack --silent --pack-destination "$work" "$package")
  mkdir -p "$dir" # the type declarations in it are our own
  tar -xzf "$work/$archive" -C "$dir" --no-same-owner --transform 's|.*/||' package/LICENSE "${@/#/package/}"
  echo "$package" >"$dir/VERSION"
}

take idiomorph idiomorph@0.8.0 dist/idiomorph.esm.js
take xterm @xterm/xterm@6.0.0 lib/xterm.mjs css/xterm.css
take xterm-fit @xterm/addon-fit@0.11.0 lib/addon-fit.mjs
take xterm-links @xterm/addon-web-links@0.12.0 lib/addon-web-links.mjs
take xterm-unicode @xterm/addon-unicode11@0.9.0 lib/addon-unicode11.mjs
