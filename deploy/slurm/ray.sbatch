#!/bin/bash
# Run `rgscale tune` on a Ray cluster that lasts as long as the job:
#
#   sbatch --nodes=4 --cpus-per-task=16 deploy/slurm/ray.sbatch galaxies.zarr --grid rotation --out run
#
# Add --gpus-per-node=N to train on GPUs. If the job is stopped, submit it again to continue.
#SBATCH --job-name=rgscale-tune
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=3G
#SBATCH --time=04:00:00
set -euo pipefail

head=${SLURMD_NODENAME:?Submit this with sbatch.}
# Anyone who can reach a plain Ray port can run code as you, so it asks for this job's token.
RAY_AUTH_TOKEN=$(openssl rand -hex 32)
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# A job on one node stays on loopback. Set HEAD_ADDRESS to choose among several networks.
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    address=${HEAD_ADDRESS:-$(hostname -I | cut -d ' ' -f 1)}
else
    address=127.0.0.1
    export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 # On Linux too, this keeps Ray on loopback.
fi
port=$((20000 + SLURM_JOB_ID % 10000))
# Ray's sockets lie here, and a socket's path must be short.
scratch=$(mktemp -d /tmp/ray.XXXXXX)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

# Left to itself, Ray would count the whole node's cores and memory.
megabytes=${SLURM_MEM_PER_NODE:-$((SLURM_MEM_PER_CPU * SLURM_CPUS_PER_TASK))}
share=(--block --num-cpus "$SLURM_CPUS_PER_TASK" --object-store-memory $((megabytes * 250000)))

ray start "${share[@]}" --head --node-ip-address "$address" --port "$port" \
    --include-dashboard=false --temp-dir "$scratch" >/dev/null &
until ray health-check --address "$address:$port" 2>/dev/null; do
    kill -0 $! && sleep 1
done
others=$((SLURM_JOB_NUM_NODES - 1))
if [ "$others" -gt 0 ]; then
    srun --nodes="$others" --ntasks="$others" --exclude="$head" \
        --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        ray start "${share[@]}" --address "$address:$port" >/dev/null &
fi

rgscale tune "$@" --address "$address:$port"
