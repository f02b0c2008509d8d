#!/usr/bin/env bash
# Runs a one-node Slurm for tests, in a network namespace with only loopback. Needs root and
# Debian's slurm-wlm, munge and iproute2, and uses neither the machine's Slurm config nor its key.
#
#   scripts/one_node_slurm.sh FOLDER
#
# Prints "ready", then runs until it is signalled or its input closes. With FOLDER/bin first on
# PATH, sbatch and the other commands talk to this cluster, from inside its namespace.
set -euo pipefail
PATH=/usr/sbin:/usr/bin:/sbin:/bin

fail() {
    echo "$0: $*" >&2
    exit 1
}

if [[ ${1-} != --inside ]]; then
    [[ $# == 1 ]] || fail "give one argument: an empty scratch folder"
    [[ $EUID == 0 ]] || fail "slurmd needs root"
    hash munged slurmctld slurmd ip || fail "run: apt-get install slurm-wlm munge iproute2"
    mkdir -p "$1"
    [[ -z $(ls -A "$1") ]] || fail "$1 is not empty"
    exec unshare --net "$BASH" "$0" --inside "$(realpath "$1")"
fi

folder=$2
ip link set lo up
# Slurm resolves names with AI_ADDRCONFIG, which finds nothing if 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo

mkdir "$folder"/{bin,state,spool}
(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=skelly
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
# A requeued job waits for its credential to expire, which takes two minutes by default.
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MaxArraySize=8
ReturnToService=2
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=4 RealMemory=4096
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2
CONF
echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"

for command in sbatch scancel scontrol sinfo squeue srun; do
    printf '#!/bin/bash\nSLURM_CONF=%q exec nsenter --net=/proc/%s/ns/net %q "$@"\n' \
        "$SLURM_CONF" $$ "$(command -v $command)" >"$folder/bin/$command"
    chmod +x "$folder/bin/$command"
done

daemons=()
start() {
    "$@" </dev/null &>"$folder/$1.log" &
    daemons=($! "${daemons[@]}")
}
within_30_s() {
    local deadline=$((SECONDS + 30))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}
node_is_idle() { [[ $(sinfo --noheader --partition=main --format=%t) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
stop() {
    set +e
    rm -r "${folder:?}/bin"
    scancel --user=root
    within_30_s queue_is_empty
    for pid in "${daemons[@]}"; do
        kill "$pid"
        wait "$pid"
    done
}
trap stop EXIT

start munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munge.seed"
within_30_s test -S "$folder/munge.socket" || fail "$(cat "$folder/munged.log")"
start slurmctld -D
start slurmd -D -N node
within_30_s node_is_idle || fail "the node did not come up: $(tail "$folder"/slurm*.log)"
echo ready
while read -r _; do :; done
