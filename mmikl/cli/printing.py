"""What the subcommands write."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmikl.cli.exits import is_first_process
from mmikl.core.writing import write_whole

if TYPE_CHECKING:
    from mmikl.step.publish import ModelDirectory


def print_step(model: "ModelDirectory") -> None:
    from mmikl.core.model_dir import REPORT
    from mmikl.report.tables import step_tables

    if is_first_process():
        for table in step_tables(model.manifest):
            table.print()
        if model.snippet:
            print("To use the model in Python:\n", textwrap.indent(model.snippet, "    "), "", sep="\n")
        print(f"Model:  {model.path}\nReport: {model.path / REPORT}")


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(content, allow_nan=False)
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout, which must stay what it is
        path.write_text(text)
    else:
        write_whole(path, text)
