"""The ``mmikl`` command. Each subcommand parses, calls the Python function of the same purpose, and prints."""

import sys
from typing import Annotated

import typer

from mmikl.cli import (
    add,
    check,
    compare,
    config,
    convert,
    demo,
    edit,
    evaluate,
    export,
    info,
    merge,
    pick,
    predict,
    sample_data,
    train,
)
from mmikl.cli.exits import reporting_errors
from mmikl.cli.help import Command, GroupedCommand
from mmikl.cli.lists import spread_lists
from mmikl.version import __version__

app = typer.Typer(
    help="Teach a trained model new labels from images in which only the new ones are marked.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, _module in dict(
    demo=demo,
    sample_data=sample_data,
    train=train,
    add=add,
    edit=edit,
    merge=merge,
    predict=predict,
    pick=pick,
    eval=evaluate,
    check=check,
    convert=convert,
    config=config,
    compare=compare,
    export=export,
    info=info,
).items():
    _grouped = _module in (train, add, merge, check, config)
    app.command(_name.replace("_", "-"), cls=GroupedCommand if _grouped else Command)(_module.run)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mmikl {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    with reporting_errors():
        app(spread_lists(sys.argv[1:] if arguments is None else arguments), prog_name="mmikl")
