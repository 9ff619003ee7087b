#!/bin/sh
# Joins a command's standard streams to FIFOs, so that it outlives the agent that reads and writes them.
# It runs in the visit's folder, which holds:
#   in, out, err   the FIFOs of the streams        control   a FIFO of lines from the agent
#   events         a FIFO of lines to the agent    eof       made by the agent before it closes `in` for good
#   settings.sh    sets cgroup, uid and, for a terminal, rows and columns
#   job.sh         enters the job's folder and environment, and sets the command
# It makes `main` with the command's pid, `tty` with its terminal's name, and `exit` with its status.
# shellcheck disable=SC2154,SC1091,SC2094

if [ "$1" = command ]; then
  . ./settings.sh
  echo $$ >main
  if [ -n "$rows" ]; then tty >./tty && stty rows "$rows" columns "$columns"; fi
  # A program that opens /dev/stdin or /dev/stderr by name needs the right to.
  [ -z "$uid" ] || chown "$uid" /proc/self/fd/0 /proc/self/fd/1 /proc/self/fd/2
  echo started >events
  unset SHELL
  . ./job.sh || exit 126
  exec "$@"
fi

# Each is open both ways, so that none blocks here, and none breaks or loses its contents while no agent runs.
exec >/dev/null 2>&1 4<>out 5<>err 6<>control 7<>events
read -r _ <&6
. ./settings.sh
[ -z "$cgroup" ] || echo 0 >"$cgroup/cgroup.procs" || exit
# A job that has ended by now may have stopped its visits already, and would never stop this one.
set -- ../../exit.*
[ ! -e "$1" ] || exit

# The agent's end of `in` also closes when the agent dies. That is not the end of the input.
feed() {
  cat <&3 3<&- || return
  exec 3<&-
  until [ -e eof ]; do cat in || return; done
}

start() {
  if [ -z "$rows" ]; then
    exec /bin/sh visit.sh command
  elif [ "$(uname)" = Linux ]; then
    SHELL=/bin/sh exec script -qec 'exec /bin/sh visit.sh command' /dev/null
  else
    exec script -q /dev/null /bin/sh visit.sh command
  fi
}

# A stop must leave this shell to record how the command ended.
trap '' TERM
exec 3<in
(trap - TERM; feed &) 4<&- 5<&- 6<&- 7<&- | (trap - TERM; exec 3<&- 4<&- 5<&- 6<&- 7<&- >out 2>err; start)
status=$?
echo "$status" >./exit
echo exited >&7
# Until an agent has the FIFOs open, only this shell keeps the last output in them.
read -r _ <&6
exit "$status"
