"""What the subcommands write."""

import json
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmikl.cli.exits import is_first_process

if TYPE_CHECKING:
    from mmikl.step.publish import ModelDirectory


def print_step(model: "ModelDirectory") -> None:
    from mmikl.core.model_dir import REPORT
    from mmikl.report.score_tables import step_tables

    if is_first_process():
        for table in step_tables(model.manifest, brief=True):
            table.print()
        if model.snippet:
            print("To use the model in Python:\n", textwrap.indent(model.snippet, "    "), "", sep="\n")
        print(f"Model:  {model.path}\nReport: {model.path / REPORT}")
        if model.verdict:
            print()
            model.verdict.print()


def write_json(path: Path, content: Any) -> None:
    from mmikl.core.outputs import write_result

    sys.stdout.flush()  # the path may be standard output itself
    write_result(path, json.dumps(content, allow_nan=False))
