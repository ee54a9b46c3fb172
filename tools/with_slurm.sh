#!/usr/bin/env bash
# Runs a command with a one-node Slurm of its own, which is gone afterwards:
#
#     tools/with_slurm.sh python -m pytest tests/launch/test_slurm.py
#
# It needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. The daemons and
# the command share a network namespace that has only loopback. Exits with 69 if Slurm cannot start.
set -euo pipefail
PATH="$PATH:/usr/sbin:/sbin"

unavailable() {
  echo "cannot start Slurm: $1" >&2
  exit 69
}

if [ "${1:-}" != --inside ]; then
  [ "$(id -u)" = 0 ] || unavailable "it needs root"
  for program in slurmctld slurmd sbatch munged ip unshare; do
    command -v "$program" >/dev/null || unavailable "$program is not installed"
  done
  unshare --net true 2>/dev/null || unavailable "network namespaces are not allowed here"
  exec unshare --net bash "$0" --inside "$@"
fi
shift

# Short, since a socket's path may not be long. munged wants it open to all.
home=$(mktemp -d /tmp/slurm.XXXXXX)
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
export SLURM_CONF="$home/slurm.conf"
daemons=()

stop() {
  if [ -n "${ready:-}" ]; then
    scancel --partition=test || true
    for _ in $(seq 50); do
      [ -n "$(squeue --noheader)" ] || break
      sleep 0.2
    done
  fi
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$home"
}
trap stop EXIT

cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.sock,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=test Nodes=ALL Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
EOF
printf 'CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n' >"$home/cgroup.conf"

# getaddrinfo finds nothing on a machine whose only address is 127.0.0.1.
{ ip link set lo up && ip addr add 127.0.0.2/8 dev lo; } || unavailable "loopback will not come up"
mungekey --create --keyfile="$home/munge.key" || unavailable "mungekey failed"
munged --foreground --key-file="$home/munge.key" --socket="$home/munge.sock" \
  --pid-file="$home/munge.pid" --seed-file="$home/munge.seed" >>"$home/log" 2>&1 &
daemons+=($!)
for _ in $(seq 50); do
  [ ! -S "$home/munge.sock" ] || break
  sleep 0.1
done
slurmctld -D >>"$home/log" 2>&1 &
daemons+=($!)
slurmd -D -N localhost >>"$home/log" 2>&1 &
daemons+=($!)
while [ "$(sinfo --noheader --partition=test --format=%T 2>/dev/null)" != idle ]; do
  [ "$SECONDS" -lt 60 ] || unavailable "the node did not come up: $(tail -n 20 "$home/log")"
  sleep 0.2
done
ready=yes

# The tests submit only to a Slurm that says it is theirs.
JAXBANDITS_TEST_SLURM=1 "$@"
