"""What the subcommands write."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmikl.cli.exits import is_first_process
from mmikl.errors import InputError

if TYPE_CHECKING:
    from mmikl.api.steps import ModelDirectory


def print_step(model: "ModelDirectory") -> None:
    from mmikl.core.model_dir import REPORT
    from mmikl.report.tables import step_tables

    if is_first_process():
        for table in step_tables(model.manifest):
            table.print()
        if model.snippet:
            print("To use the model in Python:\n", textwrap.indent(model.snippet, "    "), "", sep="\n")
        print(f"Model:  {model.path}\nReport: {model.path / REPORT}")


def check_json_path(path: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, a place for results that is a folder or one of the command's own inputs."""
    if path and (path.is_dir() or any(each and each.resolve() == path.resolve() for each in inputs)):
        raise InputError(f"--json {path} is a folder or one of the inputs. Name a new file.")


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, allow_nan=False))
