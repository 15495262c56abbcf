from pathlib import Path
from typing import Annotated

from typer import Argument

import mmikl
from mmikl.cli.options import TrustWeights, Weights


def run(
    model: Annotated[
        Path | None, Argument(metavar="[MODEL]", help="A model directory, or a config file with --weights.")
    ] = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
) -> None:
    """Show a model's labels and history. With no model, show the versions, the device and the methods."""
    from mmikl.core.label_edit import edit_notes
    from mmikl.core.model_dir import Manifest
    from mmikl.report.tables import history_table

    facts = mmikl.info(model, weights=weights, trust_weights=trust_weights)
    if model is not None:
        manifest = Manifest.from_json(facts)
        history_table(manifest).print()
        print("Flip pairs:", ", ".join(f"{a}:{b}" for a, b in manifest.labels.flip_pairs) or "none")
        for line in (*edit_notes(manifest), *manifest.branch_notes):
            print(line)
        return
    lines = facts["versions"] | {"device": facts["device"], "stand-ins": ", ".join(facts["stand_ins"]) or "none"}
    for name, value in (
        lines | {f"{task} methods": ", ".join(names) for task, names in facts["methods"].items()}
    ).items():
        print(f"{name:14}{value}")
