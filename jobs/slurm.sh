#!/bin/bash
# A sweep on a Ray cluster that lasts as long as one Slurm job. With raycert's environment active:
#   sbatch --nodes=4 --gpus-per-node=8 --cpus-per-task=32 --time=12:00:00 jobs/slurm.sh sweep.yaml
# The sweep's files and output lie on a file system that the nodes share, or at URIs. After a
# time-out or a pre-emption, the same command resumes.
#SBATCH --job-name=raycert
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:TERM@60
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail

sweep=${1:?give a sweep file: sbatch [OPTIONS] slurm.sh SWEEP}

# Nodes may be shared, so each job has its own token, ports and folder.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Ray would start its workers at nice 15, at which any other work all but stops them.
export RAY_worker_niceness=${RAY_worker_niceness:-0}
free_port() { python -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])'; }
port=$(free_port)
read -r host _ <<<"${RAYCERT_HEAD_IP:-$(hostname --ip-address)}"
folder=$(mktemp -d /tmp/raycert-XXXXXX) # short, since it holds sockets
node=(ray start --block --log-style=record --object-store-memory=268435456
  --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
on_every_node=(srun --no-kill --kill-on-bad-exit=0 --wait=0)

started=()
clean_up() {
  # By process id: Ray's own stop command would also end this user's other jobs on the node.
  kill "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "$folder"
  # In a step of its own, since an srun that is told to end kills its tasks outright.
  timeout 20 "${on_every_node[@]}" rm -rf "$folder" || true
}
trap clean_up EXIT

unset RAY_ADDRESS
# Ray opens its folder to every user, so that lies inside the private one.
"${node[@]}" --head --node-ip-address="$host" --port="$port" --temp-dir="$folder/ray" \
  --ray-client-server-port="$(free_port)" --include-dashboard=false --num-cpus=0 --num-gpus=0 \
  >"$folder/head.log" 2>&1 &
head=$!
started+=("$head")
until grep -qs 'Ray runtime started' "$folder/head.log"; do
  if ! kill -0 "$head" 2>/dev/null; then
    cat "$folder/head.log" >&2
    echo "Error: Ray's head did not start" >&2
    exit 1
  fi
  sleep 1
done

# One worker node on each machine, this one included. The sweep carries on if some are lost.
cpus=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}
# shellcheck disable=SC2016
"${on_every_node[@]}" --cpus-per-task="$cpus" \
  bash -c 'install -d -m 700 "$0" && exec "$@"' "$folder" \
  "${node[@]}" --address="$host:$port" --num-cpus="$cpus" >>"raycert-$SLURM_JOB_ID-nodes.log" 2>&1 &
started+=("$!")

RAY_ADDRESS="$host:$port" raycert submit --address auto -- "$sweep" &
driver=$!
# Slurm signals this shell a minute before the time is up. The driver then stores its last votes.
trap 'kill "$driver"; wait "$driver"; exit' TERM
wait "$driver"
