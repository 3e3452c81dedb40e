#!/usr/bin/env bash
# Prints the checkout's version: its tag, or one that dpkg sorts after earlier commits'.
set -euo pipefail
cd "$(dirname "$0")/.."

unreleased=$(sed -n 's/^const unreleased = "\(.*\)"/\1/p' internal/version/version.go)
if [[ ! -e .git ]]; then
  echo "$unreleased"
elif described=$(git describe --tags --match 'v[0-9]*' --abbrev=12 2>/dev/null); then
  sed -E 's/-([0-9]+)-(g[0-9a-f]+)$/+\1.\2/' <<<"$described"
else
  echo "$unreleased.$(git rev-list --count HEAD)+g$(git rev-parse --short=12 HEAD)"
fi
