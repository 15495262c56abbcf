#!/usr/bin/env bash
# What slurm_train.sh and slurm_test.sh share: srun.sh PARTITION JOB_NAME SCRIPT [its arguments]
set -euo pipefail

gpus=${GPUS:-8}
per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
read -r -a more <<< "${SRUN_ARGS:-}"

exec srun --partition="$1" --job-name="$2" --kill-on-bad-exit=1 \
    --ntasks="$gpus" --ntasks-per-node="$per_node" --gres="gpu:$per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" \
    ${more[@]+"${more[@]}"} "${PYTHON:-python}" -u "${@:3}"
