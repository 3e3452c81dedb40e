#!/usr/bin/env bash
# Installs, through apt, each named program that is missing. A name is PROGRAM, or
# PROGRAM=PACKAGE where the two differ.
set -euo pipefail

missing=()
for name in "$@"; do
  PATH="$PATH:/usr/sbin:/sbin" command -v "${name%=*}" >/dev/null || missing+=("${name#*=}")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "This host has no apt-get. Install these, then try again: ${missing[*]}" >&2
  exit 1
fi
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")

echo "Installing ${missing[*]}..." >&2
"${apt[@]}" update >&2 || true # one broken source fails it; the install tells whether that matters
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
