#!/usr/bin/env bash
# Runs every fuzz target for FUZZTIME. "go test" alone only replays their seeds.
set -euo pipefail

git grep --untracked -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=: read -r file func; do
  echo "${func#func } in $(dirname "$file")"
  go test -run '^$' -fuzz "^${func#func }\$" -fuzztime "${FUZZTIME:-20000x}" -fuzzminimizetime 100x "./$(dirname "$file")" | tail -n 20
done
