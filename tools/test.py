"""Score a model on a config's test data.

With a protocol or a short step, CHECKPOINT is a model directory or its model.pth. With a plain config, such as the
step.py of a work folder, it is any checkpoint that fits.
"""

import os
from pathlib import Path

from mmikl.cli.exits import is_first_process, reporting_errors
from mmikl.cli.printing import write_json
from mmikl.cli.scripts import script_parser


def main() -> None:
    parser = script_parser(__doc__)
    parser.add_argument("checkpoint", type=Path, help="a model directory or a checkpoint file")
    parser.add_argument("--out", type=Path, help="also write the scores to this JSON file")
    args = parser.parse_args()
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))

    from mmikl.api.scripts import test_config
    from mmikl.core.outputs import check_json_path

    if args.out:
        check_json_path(args.out, "--out", args.config, None if args.checkpoint.is_dir() else args.checkpoint)
    table, scores = test_config(args.config, args.checkpoint, args.cfg_options, args.work_dir, args.launcher)
    if is_first_process():
        table.print()
        if args.out:
            write_json(args.out, scores)


if __name__ == "__main__":
    with reporting_errors():
        main()
