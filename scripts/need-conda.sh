#!/usr/bin/env bash
# Usage: need-conda.sh DIR PACKAGE=VERSION PROGRAM
# Installs a package of conda-forge into DIR. Without an installer for those, the
# PROGRAM on the PATH will do.
set -euo pipefail
dir=$PWD/$1 package=$2 program=$3

rm -rf "$dir"
for installer in micromamba mamba conda; do
  if command -v "$installer" >/dev/null; then
    exec "$(dirname "$0")/step.sh" "Installing $package" \
      "$installer" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$package"
  fi
done
if ! found=$(command -v "$program"); then
  echo "The tests need $program. Install micromamba, which fetches $package, or put $program on the PATH." >&2
  exit 1
fi
mkdir -p "$dir/bin"
ln -s "$found" "$dir/bin/$program"
