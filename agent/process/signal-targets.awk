# Prints the pids of the processes that a signal is for.
#
# Input: a line "PID PARENT IS_MEMBER IS_LABQ TASK NAME" for each of the job's processes and its visitors. TASK is "-",
# or "=" and the value of the variable that marks a task. Variables: `target`, and `main`, which is the command's pid.

BEGIN {
  CONTAINER_INITS = "^(appinit|catatonit|docker-init|podman-init|starter|starter-suid|tini)$"
  CONTAINER_HELPERS = "^(apptainer|conmon|docker|fuse-overlayfs|fuse2fs|gocryptfs|podman|singularity|squashfuse|squashfuse_ll)$"
}

NF >= 6 { parent[$1] = $2; is_member[$1] = $3; is_labq[$1] = $4; task[$1] = $5; name[$1] = $6 }

END {
  for (pid in parent) if (is_chosen(pid)) { print pid; count++ }
  # Where a container's processes cannot be seen, its client passes the signal on.
  if (!count && target != "steps" && (main in parent)) print main
}

function is_runtime(pid) {
  return in_container && (pid in name) && (name[pid] ~ CONTAINER_INITS || name[pid] ~ CONTAINER_HELPERS)
}

function is_chosen(pid,  up) {
  up = parent[pid]
  if (is_runtime(pid)) return 0
  if (target == "steps") return task[pid] != "-" && !((up in task) && task[up] == task[pid] && !is_runtime(up))
  if (target == "all") return task[pid] != "-" || (is_member[pid] && !is_labq[pid])
  if (!in_container) return pid == main
  return main && is_member[pid] && task[pid] == "-" && pid == first_contained()
}

# A container's init also adopts orphans, which are younger than its command.
function first_contained(  pid, first) {
  for (pid in parent) {
    if (!is_member[pid] || is_runtime(pid) || !(parent[pid] in name) || name[parent[pid]] !~ CONTAINER_INITS) continue
    if (first == "" || pid + 0 < first + 0) first = pid
  }
  return first
}
