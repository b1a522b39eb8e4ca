#!/bin/bash
# Run `rgscale classify` or `rgscale preprocess` on a Dask cluster that lasts as long as the job:
#
#   sbatch --ntasks=64 deploy/slurm/dask.sbatch classify /data/fields --out /data/galaxies.parquet
#
# Submit from an environment that has rgscale. If the job is stopped, submit it again to continue.
#SBATCH --job-name=rgscale
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
set -euo pipefail

# Anyone who can reach a plain Dask port can run code as you, so every connection needs this job's
# own certificate. It lies in the working folder, which all the nodes must share.
private=$(mktemp -d "$PWD/.rgscale-job.XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$private"' EXIT
openssl req -x509 -newkey rsa:2048 -nodes -days 60 -subj /CN=rgscale \
    -keyout "$private/key.pem" -out "$private/cert.pem" 2>/dev/null
tls=DASK_DISTRIBUTED__COMM__TLS
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True "${tls}__CA_FILE=$private/cert.pem"
for role in SCHEDULER WORKER CLIENT; do
    export "${tls}__${role}__CERT=$private/cert.pem" "${tls}__${role}__KEY=$private/key.pem"
done
export DASK_LOGGING__DISTRIBUTED=warning DASK_TEMPORARY_DIRECTORY=$private

# A job on one node stays on loopback. Set HEAD_ADDRESS to choose among several networks.
host=127.0.0.1
if [ "${SLURM_JOB_NUM_NODES:?Submit this with sbatch.}" -gt 1 ]; then
    host=${HEAD_ADDRESS:-$(hostname -I | cut -d ' ' -f 1)}
fi
quiet=(--protocol tls --no-dashboard --dashboard-address 127.0.0.1:0)
quiet+=(--scheduler-file "$private/scheduler.json")

dask scheduler "${quiet[@]}" --host "$host" --port 0 &
until [ -s "$private/scheduler.json" ]; do
    kill -0 $! && sleep 0.5
done
# One process for each task, which Dask's nanny restarts if it dies.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dask worker "${quiet[@]}" \
    --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit 0 --death-timeout 60 &

rgscale "$@" --scheduler "$private/scheduler.json"
