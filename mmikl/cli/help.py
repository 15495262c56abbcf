"""Lays out `--help`. It sorts a long list of options into groups, with those that most people need first."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand

_GROUPS = {
    "Most steps need": "out weights images method val",
    "Old labels": "refine refine_all drop",
    "Reading the label files": "names rename ignore flip_pairs number_repeats spacing skip_missing missing_size "
    "head_boxes",
    "Boxes for keypoints": "detector detector_weights detector_class trust_boxes",
    "Unlabelled images": "unlabelled boxes labeller labeller_options predictions rounds",
    "Scoring": "val_images hold_out measure",
    "Training": "arch task method_options epochs batch_size input_size lr flip batch_norm precision amp seed device "
    "cfg_options",
}
_GROUP_OF = {name: title for title, names in _GROUPS.items() for name in names.split()}


class Command(TyperCommand):
    """Shows each argument as its metavar spells it. Typer's own marks for them differ from release to release."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(each.metavar or "" for each in self.params if _is_argument(each)), "[OPTIONS]"]

    def groups(self, parameters: Iterable[Any]) -> dict[str, list[Any]]:
        """The parameters under each heading that has any."""
        groups: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *_GROUPS, "Other options")}
        for parameter in parameters:
            groups["Arguments" if _is_argument(parameter) else self._heading(parameter.name)].append(parameter)
        return {title: members for title, members in groups.items() if members}

    def _heading(self, option: str) -> str:
        return "Options"

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, members in self.groups(self.get_params(ctx)).items():
            with formatter.section(title):
                rows = [(p.metavar, p.help) if _is_argument(p) else p.get_help_record(ctx) for p in members]
                formatter.write_dl([(flags.removeprefix(" / "), text) for flags, text in rows])  # as of --no-flip


class GroupedCommand(Command):
    """For the commands that plan a step."""

    def _heading(self, option: str) -> str:
        return _GROUP_OF.get(option, "Other options")


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")
