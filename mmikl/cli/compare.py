from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mmikl
from mmikl.cli.exits import is_first_process
from mmikl.cli.options import settings


def run(
    protocol: Annotated[Path, Argument(metavar="PROTOCOL", help="A protocol config.")],
    methods: Annotated[
        list[str] | None, Option(metavar="NAME...", help="The methods to compare. By default, the config's variants.")
    ] = None,
    seeds: Annotated[
        list[int] | None, Option(metavar="N...", help="The seeds to run each method with. By default, 0.")
    ] = None,
    sweep: Annotated[
        list[float] | None, Option(metavar="FACTOR...", help="Try these multiples of each method's weight.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the results. By default, one in work_dirs/.")
    ] = None,
    cfg_options: Annotated[
        list[str] | None, Option(metavar="K=V...", help="Override keys of the protocol config.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace finished steps that were made from other inputs.")
    ] = False,
) -> None:
    """Compare methods on a protocol. Repeat the command to resume it."""
    result = mmikl.compare(
        protocol,
        out,
        methods=methods or (),
        seeds=seeds or (0,),
        sweep=sweep or (),
        cfg_options=settings(cfg_options, "--cfg-options"),
        overwrite=overwrite,
    )
    if is_first_process():
        for table in reversed(result.tables.values()):
            table.print()
        print(f"Report: {result.report}")
