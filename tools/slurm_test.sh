#!/usr/bin/env bash
# Runs tools/test.py under Slurm. The variables are those of slurm_train.sh.
#
#     tools/slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [options of tools/test.py]
set -euo pipefail

if [ $# -lt 4 ]; then
    echo "Usage: $0 PARTITION JOB_NAME CONFIG CHECKPOINT [options of tools/test.py]" >&2
    exit 2
fi

tools=$(dirname "$0")
exec "$tools/srun.sh" "$1" "$2" "$tools/test.py" "$3" "$4" --launcher slurm "${@:5}"
