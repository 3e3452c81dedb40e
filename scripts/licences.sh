#!/usr/bin/env bash
# Usage: licences.sh PROGRAM...
# Prints the licences and notices of Go and of every module that the programs contain,
# and those of the console's scripts.
set -euo pipefail

show() {
  local files
  mapfile -t files < <(find "$2" -maxdepth 1 -type f -iregex '.*/\(.*licen[cs]e\|copying\|notice\|patents\)[^/]*' ! -name '*.go' | sort)
  if ((${#files[@]} == 0)); then
    echo "$1 has no licence file in $2" >&2
    exit 1
  fi
  for file in "${files[@]}"; do
    printf '==> %s: %s <==\n\n' "$1" "${file##*/}"
    cat "$file"
    echo
  done
}

# Debian's Go has no licence in its root. Go's own modules carry the same one.
show "$(go env GOVERSION)" "$(go list -m -f '{{.Dir}}' golang.org/x/sys)"
for dir in internal/frontend/console/static/third_party/*/; do
  show "$(cat "$dir/VERSION")" "$dir"
done
mapfile -t modules < <(go version -m "$@" | awk '($1 == "dep" || $1 == "mod") && $4 != "" { print $2 "@" $3 }' | sort -u)
# runsc is built from an edited copy, so it does not name its own version.
if go version -m "$@" | grep -w 'path.gvisor.dev/gvisor/runsc' >/dev/null; then
  modules+=("$(sed -n 's/^const Module = "\(.*\)"/\1/p' internal/driver/gvisor/runsc/runsc.go)")
  printf 'runsc is gVisor with the changes in internal/driver/gvisor/runsc of the source of roost.\n\n'
fi
cd / # away from go.mod, since runsc has other versions
go mod download "${modules[@]}"
go list -m -f '{{.Path}}@{{.Version}} {{.Dir}}' "${modules[@]}" | while read -r module dir; do
  show "$module" "$dir"
done
