# shellcheck shell=bash
# Makes an interactive Bash a kernel. The agent writes a line to its stdin for each cell, and
# reads its reports from the same socket. Cells write to descriptors 250 and 251; the shell's
# own stdout and stderr, with the prompts, go nowhere.

exec 250>&1 251>&2 >/dev/null 2>&1
set +o history +o histexpand +o monitor
unset HISTFILE MAILCHECK TMOUT

__roost_serial=0 __roost_undo='' __roost_status=''

# Exports a variable until the end of the cell.
__roost_once() {
  local __roost_step="unset $1"
  if [[ -v $1 ]]; then
    printf -v __roost_step '%s=%q' "$1" "${!1}"
    [[ ${!1@a} == *x* ]] || __roost_step+="; export -n $1"
  fi
  __roost_undo+=$__roost_step$'\n'
  export "$1=$2"
}

__roost_begin() {
  builtin printf '{"serial":%d,"running":true}\n' "$__roost_serial" >&0
}

# Ends the cell from any depth, and keeps the shell. Only an interruption does that.
__roost_leave() {
  __roost_status=$1
  set +e
  trap - INT
  builtin kill -INT $$
}

exit() {
  local status=${1:-$?}
  if ((BASHPID != $$)); then
    builtin exit "$status"
  fi
  [[ $status =~ ^[-+]?[0-9]+$ ]] || status=2
  __roost_leave $((status & 255))
}

# Under "set -e" this comes just before the shell would end.
__roost_failed() {
  if [[ $- == *e* ]] && ((BASHPID == $$)); then
    __roost_leave "$1"
  fi
}

__roost_end() {
  local status=${__roost_status:-$?} error=''
  # As in a script, these last for one cell.
  set +e +u +x +v +o pipefail -o errtrace
  trap '{ __roost_failed $?; } 2>/dev/null' ERR
  builtin eval "$__roost_undo"
  __roost_undo='' __roost_status=''
  if ((status != 0)); then
    error=',"error":{"ename":"ExitStatus","evalue":"'$status'","traceback":["the cell ended with status '$status'"]}'
  fi
  builtin printf '{"serial":%d,"done":true%s}\n' "$__roost_serial" "$error" >&0
}

readonly PROMPT_COMMAND=__roost_end
readonly -f __roost_once __roost_begin __roost_leave __roost_failed __roost_end
