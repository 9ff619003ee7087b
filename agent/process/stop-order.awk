# Decides which of a job's processes to signal now. supervisor.sh runs it ten times a second while the job stops.
#
# The job's savers get SIGTERM first: the shells that trap it, and the topmost other programs that handle it.
# Everything else is a helper that they may need, such as a data loader or `tee`, and gets it once they have gone.
# The shells above a saver are paused, so that they neither run their next command nor end its container.
#
# Input: /proc/PID/stat and `ls -l /proc/PID/exe` of each process. Variables: `members`, as PID or PID:START, and
# `history`, as the last run left it. Output: shell commands that send the signals and set `history`.

BEGIN {
  SIGQUIT = 3; SIGFPE = 8; SIGTERM = 15
  SHELLS = "^(sh|ash|bash|busybox|csh|dash|fish|m?ksh[0-9]*|tcsh|zsh)$"
  # A container ends with these, whatever still runs in it.
  CONTAINER_INITS = "^(appinit|catatonit|docker-init|podman-init|starter|starter-suid|tini)$"
  CONTAINER_HELPERS = "^(conmon|docker|fuse-overlayfs|fuse2fs|gocryptfs|podman|squashfuse|squashfuse_ll)$"
  # torchrun would signal each worker's data loaders too, and older releases kill the workers after 30 s.
  HARSH_LAUNCHERS = "^(pt_elastic|torchrun)$"
  # These end by themselves when their input does, and a shell's trap may still print through them.
  FILTERS = "^(cat|[gm]?awk|grep|gzip|logger|sed|tee|tr|ts)$"
  count = split(members, list)
  for (i = 1; i <= count; i++) is_member[list[i] + 0] = 1
}

/ \/proc\/[0-9]+\/exe -> / {
  split($0, parts, "/")
  sub(/ \(deleted\)$/, "")
  sub(/.*\//, "")
  program[parts[3]] = $0
  next
}

($1 in is_member) && $2 ~ /^\(/ {
  pid = $1
  name[pid] = $2
  gsub(/[()]/, "", name[pid])
  sub(/.*\) /, "")
  parent[pid] = $2
  id[pid] = pid ":" ($20 ~ /^[0-9]+$/ ? $20 : 0)
  blocked[pid] = $30; ignored[pid] = $31; caught[pid] = $32
}

END {
  recall()
  classify()
  if (!any_saver("program")) choose_programs()
  choose_shells()
  for (pid in id) if (is_saver[pid]) for (up = parent[pid]; up in id; up = parent[up]) is_above_saver[up] = 1
  for (pid in id) if (is_above_saver[pid] && !was_asked[pid] && kind[pid] ~ /shell|init/) pause(pid)
  if (!any_saver("program")) ask_helpers()
  # Pauses come first, so that no shell sees its saver end. SIGCONT also wakes a job that somebody had suspended.
  if (to_pause) print "kill -STOP" to_pause
  if (to_ask) print "kill -TERM" to_ask
  if (to_ask to_resume) print "kill -CONT" to_ask to_resume
  remember()
}

function has(mask, signal) {
  return int(mask / 2 ^ (signal - 1)) % 2
}

function classify(  pid, has_init) {
  for (pid in id) {
    # A script's name is its own, so a shell is told by its executable where that can be read.
    if (!(pid in program)) program[pid] = name[pid]
    kind[pid] = program[pid] ~ SHELLS ? "shell" : "program"
    # It gives a command a terminal, and on SIGTERM it would kill that command two seconds later.
    if (program[pid] == "script") kind[pid] = "runtime"
    if (name[pid] ~ CONTAINER_INITS) { kind[pid] = "init"; has_init = 1 }
  }
  # Where a container's processes cannot be seen, its client is the only way to reach them.
  for (pid in id) if (has_init && name[pid] ~ CONTAINER_HELPERS) kind[pid] = "runtime"
}

function handles_term(pid) {
  if (name[pid] ~ HARSH_LAUNCHERS) return 0
  return has(caught[pid], SIGTERM) || (kind[pid] == "program" && has(blocked[pid], SIGTERM))
}

# A shell starts a background command with SIGQUIT ignored.
function is_foreground(pid) {
  return !has(ignored[pid], SIGQUIT)
}

function any_saver(of_kind,  pid) {
  for (pid in id) if (is_saver[pid] && kind[pid] == of_kind) return 1
  return 0
}

# What a trap has started is part of the saving, and is left alone while the trap's shell lives.
function may_save(pid,  up) {
  if (was_asked[pid] || !handles_term(pid) || (!was_there[pid] && any_saver("shell"))) return 0
  for (up = parent[pid]; up in id; up = parent[up]) if (kind[up] == "program" && handles_term(up)) return 0
  return 1
}

function choose_programs(  pid) {
  for (pid in id) if (kind[pid] == "program" && may_save(pid)) { is_saver[pid] = 1; ask(pid) }
}

# With an EXIT trap bash catches every fatal signal, and on SIGTERM it would clean up under a program that is saving.
function choose_shells(  pid, up, waits_for_saver) {
  for (pid in id) {
    if (!is_saver[pid] || kind[pid] != "program" || !is_foreground(pid)) continue
    for (up = parent[pid]; up in id; up = parent[up]) waits_for_saver[up] = 1
  }
  for (pid in id) {
    if (kind[pid] != "shell" || (waits_for_saver[pid] && has(caught[pid], SIGFPE)) || !may_save(pid)) continue
    is_saver[pid] = 1
    ask(pid)
  }
}

function ask_helpers(  pid, is_trap_running, is_job_left) {
  is_trap_running = any_saver("shell")
  for (pid in id) if (kind[pid] ~ /shell|program/) is_job_left = 1
  for (pid in id) {
    if (was_asked[pid] || is_above_saver[pid]) continue
    if (kind[pid] ~ /shell|program/ ? !is_trap_running || delays_trap(pid) : !is_job_left && !is_paused[pid]) ask(pid)
    else if (is_paused[pid]) { is_paused[pid] = 0; to_resume = to_resume " " pid }
  }
}

# A shell runs its trap only once its foreground command has ended.
function delays_trap(pid,  up) {
  if (!was_there[pid] || !is_foreground(pid) || name[pid] ~ FILTERS) return 0
  for (up = parent[pid]; up in id; up = parent[up]) if (is_saver[up]) return 1
  return 0
}

function ask(pid) {
  was_asked[pid] = 1
  is_paused[pid] = 0
  to_ask = to_ask " " pid
}

function pause(pid) {
  if (!is_paused[pid]) to_pause = to_pause " " pid
  is_paused[pid] = 1
}

# The history has a word PID:START=FLAGS for each process.
function recall(  count, i, words, pair, flags, pid) {
  count = split(history, words)
  for (i = 1; i <= count; i++) { split(words[i], pair, "="); flags[pair[1]] = pair[2] }
  for (pid in id) {
    was_there[pid] = history == "" || flags[id[pid]] ~ /t/
    was_asked[pid] = flags[id[pid]] ~ /a/
    is_saver[pid] = flags[id[pid]] ~ /s/
    is_paused[pid] = flags[id[pid]] ~ /p/
  }
}

function remember(  pid, words) {
  for (pid in id) {
    words = words " " id[pid] "=" (was_there[pid] ? "t" : "") (was_asked[pid] ? "a" : "")
    words = words (is_saver[pid] ? "s" : "") (is_paused[pid] ? "p" : "")
  }
  if (words) print "history=\"" words "\""
}
