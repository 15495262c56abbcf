"""Sorts a long list of options into groups, with those that most people need first."""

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


class GroupedCommand(TyperCommand):
    """For the commands that plan a step."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", *_GROUPS, "Other options")}
        for parameter in self.get_params(ctx):
            other = "Arguments" if parameter.param_type_name == "argument" else "Other options"
            if record := parameter.get_help_record(ctx):
                sections[_GROUP_OF.get(parameter.name or "", other)].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
