#!/usr/bin/env bash
# Runs tools/train.py under Slurm, with one task for each GPU.
#
#     tools/slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [options of tools/train.py]
#
# GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS mean what they do in OpenMMLab's scripts.
set -euo pipefail

if [ $# -lt 4 ]; then
    echo "Usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR [options of tools/train.py]" >&2
    exit 2
fi

tools=$(dirname "$0")
exec "$tools/srun.sh" "$1" "$2" "$tools/train.py" "$3" --work-dir "$4" --launcher slurm "${@:5}"
