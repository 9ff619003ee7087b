#!/bin/sh
# Runs attempts, and outlives the agent that started it.
#
#   supervisor.sh serve PARENT     for each name on standard input: claim the attempt in that folder of PARENT,
#                                  run it, and print a line when all of it is gone
#   supervisor.sh stop DIR CAUSE   SIGTERM, the grace period, SIGKILL; return when all of it is gone
#   supervisor.sh signal DIR NAME TARGET   send a signal to the command, to the tasks of its steps, or to all
#
# It tells what happened by making empty files in DIR, which works on a full disk too:
#   cause.CAUSE   why it was stopped       by-itself   the command ended before any stop
#   exit.CODE     the command's status     gone        no process is left
#   term.TIME     it got SIGTERM itself    done        and all their output is in DIR/output
#
# DIR/launch.sh sets run, cgroup, setsid, grace_cs and, where they apply, limit_cs, lease_cs, warn_signal,
# warn_target, warn_cs, warn_from, in_container and is_follower. DIR/job.sh enters the job's folder and environment,
# and sets the command. DIR/remove-container.sh is there if it has a container.
# DIR/files.sh is there if its output also goes to files. It sets out_file, err_file and stop_notice, and append_to.
# DIR/visits is a DIR of its own, for the processes that the job's owner has started inside it.
# The agent puts a line before this script, which sets task_variable and helper_scripts, and stop_order and
# signal_targets to the text of stop-order.awk and signal-targets.awk.
# Times are hundredths of a second since boot: that clock never steps, and counts suspend.
# shellcheck disable=SC2154,SC1091,SC2119,SC2120,SC2016,SC2030,SC2031

# With noclobber, only the first process to make a file succeeds.
set -C

# Makes an empty file in DIR, and fails if it is there already. With no inodes left, it renames one of the agent's spares.
mark() {
  true >"$dir/$1" && return
  for spare in "$dir"/../../spare/[0-9]*; do
    if [ -e "$dir/$1" ] || [ ! -d "$dir" ]; then return 1; fi
    mv "$spare" "$dir/$1" && return
  done
  return 1
}

clock() {
  if [ -r /proc/uptime ]; then
    read -r now _ </proc/uptime
    now=$((${now%.*} * 100 + 1${now#*.} - 100))
  else
    now=$(sysctl -n kern.boottime)
    now=${now#*sec = }
    now=$((($(date +%s) - ${now%%,*}) * 100))
  fi
}

# Sets self to PID:START for the calling shell. A pid alone could come to mean another process.
identify() {
  if [ -r /proc/self/stat ]; then
    read -r stat </proc/self/stat
    # shellcheck disable=SC2086
    set -- ${stat##*) }
    self=${stat%% *}:${20}
  else
    self=$(exec sh -c 'echo $PPID')
    self=$self:$(LC_ALL=C TZ=UTC ps -o lstart= -p "$self" | tr -d ' :')
  fi
}

# Prints the files of the environments that have the job's marker. Reading one takes its process's memory lock, which
# that process may hold while it is stuck in a dead mount. If the search hangs, each file gets a reader of its own.
list_marked() {
  set -- timeout -s KILL 1 grep -lF "LABQ_RUN=$run"
  "$@" /proc/[0-9]*/environ
  [ $? -le 2 ] || for file in /proc/[0-9]*/environ; do echo "$file"; done | xargs -n 1 -P 32 sh -c '"$@"; :' sh "$@"
}

# Prints "PID PARENT SESSION START" for each live process, and "PID" for each that has the job's marker.
list_processes() {
  if [ -r /proc/self/stat ]; then
    { list_marked; cat /proc/[0-9]*/stat; } | awk '
      /^\/proc\// { split($0, path, "/"); print path[3]; next }
      { pid = $1; sub(/.*\) /, ""); if ($1 != "Z" || $18 > 1) print pid, $2, $4, $20 }'
  else
    LC_ALL=C TZ=UTC ps -axEww -o pid=,ppid=,pgid=,stat=,lstart=,command= | awk -v run="$run" '
      $4 !~ /^Z/ { start = $5 $6 $7 $8 $9; gsub(/:/, "", start); print $1, $2, $3, start
                   if (index($0, "LABQ_RUN=" run)) print $1 }'
  fi
}

# Sets members to the job's processes, and fails if there is none. Without a cgroup they are: the command,
# its session, whatever has the marker, whatever was found before, and all descendants of those.
# A container's processes are in its engine's cgroups, so they are found in the same way.
find_members() {
  if [ -n "$cgroup" ] && [ ! -e "$dir/remove-container.sh" ]; then
    members=
    while read -r pid; do members="$members $pid"; done <"$cgroup/cgroup.procs"
  else
    main=
    read -r main <"$dir/main"
    members=$(list_processes | awk -v main="$main" -v known="$members" -v trusted="$session_is_ours" '
      NF == 1 { found[$1] = 1; next }
      { parent[$1] = $2; session[$1] = $3; id[$1] = $1 ":" $4 }
      END {
        leader = main; sub(/:.*/, "", leader)
        if (leader in id) trusted = id[leader] == main
        gsub(/\n/, " ", known)
        for (pid in id) if (index(" " known " " main " ", " " id[pid] " ") || (trusted && session[pid] == leader)) found[pid] = 1
        do {
          grew = 0
          for (pid in id) if (!(pid in found) && (parent[pid] in found)) grew = found[pid] = 1
        } while (grew)
        for (pid in found) if (pid in id) printf "%s ", id[pid]
      }')
  fi
  [ -n "$members" ]
}

signal_members() {
  for member in $members; do kill "-$1" "${member%:*}"; done
}

# Sends SIGTERM to those whose turn has come. Without Linux's /proc, all get it at once.
ask_members() {
  if [ -r /proc/self/stat ] && [ -n "$setsid" ]; then
    stats='' programs=''
    for member in $members; do
      stats="$stats /proc/${member%:*}/stat" programs="$programs /proc/${member%:*}/exe"
    done
    # shellcheck disable=SC2086,SC2012
    eval "$({ cat $stats; ls -ln $programs; } | awk -v members="$members" -v history="$history" "$stop_order")"
  elif [ -z "$history" ]; then
    history=asked
    signal_members TERM
    signal_members CONT
  fi
}

# Prints a line of signal-targets.awk's input for each member. $1 tells the job's own processes from its visitors.
# labq's helpers are told by their script's name: the first argument that is no option, or the one that follows `-c TEXT`.
describe_members() {
  for member in $members; do
    pid=${member%:*}
    if [ -r /proc/self/stat ]; then
      read -r stat <"/proc/$pid/stat" || exit
      name=${stat#*(} up=${stat##*) ? }
      echo "${up%% *} ${name%)*}"
      timeout -s KILL 1 sh -c 'cat "$1/cmdline"; printf "\0=\0"; cat "$1/environ"' sh "/proc/$pid" | tr '\n\0' ' \n'
    else
      ps -c -o ppid=,comm= -p "$pid" && { ps -Eww -o command= -p "$pid" | sed 's/ [^ ]*/& =/' | tr ' ' '\n'; }
    fi | awk -v pid="$pid" -v is_member="$1" -v prefix="$task_variable=" -v helpers="$helper_scripts" '
      NR == 1 { up = $1; name = NF > 1 ? $2 : "?"; task = "-" }
      $0 == "=" { is_past_arguments = 1 }
      NR == 3 + options && /^--/ { options++ }
      (NR == 3 + options || NR == 5) && !is_past_arguments && $0 ~ helpers { is_labq = 1 }
      is_past_arguments && index($0, prefix) == 1 { task = substr($1, length(prefix)) }
      END { if (NR) print pid, up, is_member, is_labq + 0, task, name }'
  done
}

# Sends the signal $1 to the target $2. With a time in $3, it finds the processes at once and signals them then.
send_signal() (
  read -r first <"$dir/main" || exit
  first=${first%:*} idle=''
  [ ! -e "$dir/visits/console/main" ] || read -r first <"$dir/visits/console/main"
  [ -z "$is_follower" ] || idle=$first first=''
  pids=$(
    {
      find_members && describe_members 1
      dir=$dir/visits members=''
      [ -e "$dir/launch.sh" ] && . "$dir/launch.sh" && find_members && describe_members 0
    } | awk -v target="$2" -v main="$first" -v in_container="$in_container" "$signal_targets"
  )
  clock
  nap=$((${3:-0} - now))
  [ "$nap" -le 0 ] || sleep "$((nap / 100)).$((nap / 10 % 10))$((nap % 10))"
  [ ! -e "$dir/gone" ] || exit
  for pid in $pids; do
    [ "$pid" = "$idle" ] || kill -s "$1" "$pid"
  done
)

# Succeeds if the supervisor itself has lately got SIGTERM. A system that shuts down sends it to every process.
# One from long ago was a stray `pkill`, which the job has outlived.
is_shutting_down() {
  for file in "$dir"/term.[0-9]*; do
    [ -e "$file" ] || continue
    clock
    [ $((now - ${file##*.})) -gt $((grace_cs + 12000)) ] || return 0
  done
  return 1
}

# Only the first to stop the job sends SIGTERM, and not if the system has: a second one would break into a checkpoint.
stop_members() {
  turn=$1 history=''
  ! is_shutting_down || turn=''
  clock
  kill_at=$((now + grace_cs))
  while find_members; do
    [ "$turn" != first ] || ask_members
    clock
    if [ "$now" -ge "$kill_at" ]; then
      [ -n "$cgroup" ] && echo 1 >|"$cgroup/cgroup.kill"
      signal_members KILL
    fi
    sleep 0.1
  done
}

stop() {
  mark "cause.$1"
  if mark stopping; then
    announce_stop "$1"
    stop_members first
  else
    stop_members
  fi
  stop_visitors
  remove_container
}

# In the background, since the file's mount may hang. The FIFO is opened both ways, so that it needs no reader.
announce_stop() {
  [ -p "$dir/err" ] && . "$dir/files.sh" || return
  why=''
  [ "$1" != time_limit ] || why=' DUE TO TIME LIMIT'
  line="$stop_notice $(date +%Y-%m-%dT%H:%M:%S)$why ***"
  { printf '%s\n' "$line" 3>&- & } 1<>"$dir/err"
}

stop_visitors() {
  [ ! -e "$dir/visits/launch.sh" ] || /bin/sh "$0" stop "$dir/visits" ended 3>&-
}

# A container's processes are children of its engine, and can outlive the client that we started.
remove_container() {
  [ ! -e "$dir/remove-container.sh" ] || {
    report=$(/bin/sh "$dir/remove-container.sh")
    echo "$report" >>"$dir/container"
  }
}

# Sets cause if the time limit or the lease has run out. The agent renews the lease by renaming contact.TIME,
# and extends the limit by making limit.TIME.
check_deadlines() {
  clock
  for file in "$dir"/contact.[0-9]*; do
    [ "${file##*.}" -gt "$contact" ] && contact=${file##*.}
  done
  for file in "$dir"/limit.[0-9]*; do
    [ "${file##*.}" -gt "$limit_cs" ] && limit_cs=${file##*.}
  done
  cause='' left=100
  if [ -n "$lease_cs" ]; then left=$((contact + lease_cs - now)) next=lease; fi
  if [ -n "$limit_cs" ] && { [ -z "$lease_cs" ] || [ $((began + limit_cs - now)) -lt "$left" ]; }; then
    left=$((began + limit_cs - now)) next=time_limit
  fi
  [ "$left" -gt 0 ] || cause=$next
}

# Sends the warning once for each time limit, and shortens the nap before it. A warning that would be due at the start
# waits for half the limit, or 30 s, since the command has set no handler yet. A gang's ranks all count from warn_from.
check_warning() {
  [ -n "$warn_signal" ] && [ -n "$limit_cs" ] && [ "$warned" != "$limit_cs" ] && [ ! -e "$dir/stopping" ] || return
  due=$((limit_cs > warn_cs ? limit_cs - warn_cs : limit_cs > 6000 ? 3000 : limit_cs / 2))
  if [ -n "$warn_from" ] && [ "$due" -gt 2000 ]; then due=$((warn_from + due)) lead=200; else due=$((began + due)) lead=0; fi
  if [ $((due - lead)) -le "$now" ]; then
    warned=$limit_cs
    send_signal "$warn_signal" "$warn_target" "$due" &
  elif [ $((due - now)) -lt "$left" ]; then
    left=$((due - now))
  fi
}

watch_deadlines() {
  trap '' TERM INT HUP
  warned=''
  while [ -e "$dir/claim" ] && [ ! -e "$dir/gone" ]; do
    check_deadlines
    [ -z "$cause" ] || { stop "$cause"; return; }
    check_warning
    # Short naps, because sleep does not count the time that a machine is suspended.
    if [ "$left" -gt 100 ]; then sleep 1; else sleep 0.1; fi
  done
}

# Starts a tee for each file, which reads a FIFO and also writes to the log. So the attempt is done only once the files
# are complete. The tees are no members of the job, and get none of its signals. Streams that share a file share a FIFO.
copy_to_files() {
  . "$dir/files.sh"
  set --
  [ -z "$err_file" ] || set -- "$dir/err"
  [ -z "$out_file" ] || [ "$out_file" = "$err_file" ] || set -- "$@" "$dir/out"
  [ $# -gt 0 ] && mkfifo "$@" 2>&3 || return
  for fifo; do
    file=$out_file
    [ "$fifo" = "$dir/out" ] || file=$err_file
    (trap '' TERM INT HUP; append_to "$file" <"$fifo" >&3 2>&3 3>&-) &
  done
}

join_files() {
  [ -z "$err_file" ] || { [ -p "$dir/err" ] && exec 2>"$dir/err"; } || return
  if [ "$out_file" = "$err_file" ]; then exec >&2; else [ -z "$out_file" ] || { [ -p "$dir/out" ] && exec >"$dir/out"; }; fi
}

run_command() (
  exec >&3 2>&3 3>&-
  join_files || exit 126
  if [ -n "$cgroup" ]; then echo 0 >|"$cgroup/cgroup.procs" || exit 126; fi
  identify
  echo "$self" >"$dir/main" || exit 126
  # Checked last, since any later stop finds this process through the cgroup or DIR/main.
  [ ! -e "$dir/stopping" ] || exit 143
  # From here on the variables are the job's, and may have replaced any of ours.
  . "$dir/job.sh" || exit 126
  exec "$@"
)

# This shell's trap runs only once the command has ended, so keep_output notes the time. It may not have done so yet.
is_terminated() {
  set -- "$dir"/term.[0-9]*
  if [ -e "$1" ]; then is_shutting_down; else [ -n "$got_term" ]; fi
}

# Runs the next attempt. This shell and keep_output's are forked before its name arrives, which makes a start faster.
run() {
  identify
  read -r name || exit
  exec </dev/null
  echo "$name" >&3
  dir=$parent/$name
  . "$dir/launch.sh"
  echo "$self" >"$dir/claim" || exit 1
  # A handler, unlike an ignored signal, is not passed on to the command.
  trap : INT HUP
  trap 'got_term=1' TERM
  session_is_ours=1 contact=0 watchdog='' got_term=''
  if [ -n "$limit_cs$lease_cs" ]; then
    clock
    began=$now
    check_deadlines
    [ -z "$cause" ] || stop "$cause"
    watch_deadlines 3>&- &
    watchdog=$!
  fi

  [ ! -e "$dir/files.sh" ] || copy_to_files
  # Where there is no setsid, job control gives the command a process group of its own.
  [ -n "$setsid" ] || set -m
  run_command
  status=$?
  trap '' TERM INT HUP
  turn=''
  if mark stopping; then
    turn=first
    if is_terminated; then mark cause.shutdown; else mark by-itself; fi
  fi
  mark "exit.$status"

  if find_members; then
    # A moment for the likes of `tee` to write what they hold.
    [ -z "$turn" ] || sleep 0.5
    stop_members "$turn"
  fi
  stop_visitors
  remove_container
  mark gone
  # If the watchdog stopped the job, it has exited and its pid may belong to another process.
  [ -z "$watchdog" ] || [ -e "$dir/cause.lease" ] || [ -e "$dir/cause.time_limit" ] || kill -KILL "$watchdog"
  exit 0
}

# In the background, so that this shell can note a SIGTERM when it comes.
copy_output() {
  trap '' TERM INT HUP
  { LC_ALL=C cat <&4 4<&- >>"$dir/output" & } 4<&0
  copier=$!
  trap 'clock; mark "term.$now"; is_woken=1' TERM
  while
    is_woken=''
    wait "$copier"
    status=$?
    [ -n "$is_woken" ] && [ "$status" -gt 128 ]
  do :; done
  return "$status"
}

# On a full disk it goes on reading, since a closed pipe would kill every job that prints.
keep_output() {
  read -r name || return
  dir=$parent/$name
  until copy_output || [ ! -e "$dir/claim" ]; do
    sleep 1
    printf '\n[labq: some output was lost here, because the disk was full]\n' >>"$dir/output"
  done
  [ ! -e "$dir/gone" ] || mark "done"
  echo
}

members='' session_is_ours=''
case $1 in
serve)
  parent=$2
  # Through a pipe, because a job that writes to /dev/stderr would otherwise open the file anew and empty it.
  while run 3>&1 >/dev/null | keep_output; do :; done
  ;;
stop)
  trap '' TERM INT HUP
  dir=$2
  . "$dir/launch.sh"
  stop "$3"
  exit 0
  ;;
signal)
  dir=$2
  . "$dir/launch.sh"
  [ -e "$dir/gone" ] || send_signal "$3" "$4"
  ;;
esac
