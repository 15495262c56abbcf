"""Train from a config.

A protocol runs from its first step to its last and prints AAA, AT and MT. A short step from `mmikl config` writes a
model directory at --work-dir. Any other config is one plain MMEngine run.
"""

import os
from pathlib import Path

from mmikl.cli.exits import is_first_process, reporting_errors
from mmikl.cli.scripts import script_parser


def main() -> None:
    parser = script_parser(__doc__)
    parser.add_argument("--resume", nargs="?", type=Path, const=True, default=False, help="go on from a checkpoint")
    parser.add_argument("--overwrite", action="store_true", help="replace finished steps made from other inputs")
    parser.add_argument("--amp", action="store_true", help="mixed precision, on a GPU")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the rate with the total batch size")
    args = parser.parse_args()
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))

    from mmikl.api.scripts import train_config

    tables = train_config(
        args.config,
        args.cfg_options,
        args.work_dir,
        resume=args.resume,
        overwrite=args.overwrite,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        launcher=args.launcher,
    )
    if is_first_process():
        for table in tables:
            table.print()


if __name__ == "__main__":
    with reporting_errors():
        main()
