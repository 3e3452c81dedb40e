#!/usr/bin/env bash
# Usage: step.sh TITLE COMMAND...
# Runs a command that may take long and says nothing, and shows that it is alive.
set -euo pipefail

title=$1
shift
(
  trap 'kill "$!" 2>/dev/null; exit' TERM
  for pause in 2 $(yes 15 | head -n 1000); do
    sleep "$pause" >/dev/null 2>&1 &
    wait "$!"
    echo "$title... ${SECONDS}s" >&2
  done
) &
ticker=$!
trap 'kill "$ticker" 2>/dev/null' EXIT
"$@"
