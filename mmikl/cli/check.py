from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mmikl
from mmikl.cli.label_options import label_options, missing_image_options
from mmikl.cli.options import (
    Arch,
    TaskName,
    TrustWeights,
    Weights,
    framing_options,
    later_step_options,
    step_options,
    taking,
)
from mmikl.errors import counted

_MISSING_LISTED = 20


@taking(label_options, missing_image_options, framing_options, step_options, later_step_options)
def run(
    options: dict[str, Any],
    paths: Annotated[
        list[Path],
        Argument(metavar="[MODEL] LABELS...", help="The arguments of `add`, or without MODEL those of `train`."),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="Draw samples, flipped ones too, into this folder.")] = None,
    arch: Arch = None,
    task: TaskName = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
) -> None:
    """Show what `train` or `add` would do, without training."""
    from mmikl.core.model_dir import MANIFEST
    from mmikl.report.tables import Table

    first = paths[0]
    has_model = len(paths) > 1 and (weights or first.suffix == ".py" or (first / MANIFEST).exists())
    model, labels = (first, paths[1:]) if has_model else (None, paths)
    options |= dict(task=task)
    found = mmikl.check(labels, model, out=out, arch=arch, weights=weights, trust_weights=trust_weights, **options)
    files = found.files if len(labels) > 1 else {}
    rows = [
        (
            name,
            *(str(counts.get(name, "-")) for counts in files.values()),
            str(count),
            "new" if name in found.new else "old" if name in found.kept else "",
        )
        for name, count in found.counts.items()
    ]
    amounts = counted(found.images, "image[|s]"), counted(found.instances, "instance[|s]")
    title = f"{' + '.join(map(str, labels))}: {', '.join(amounts)}"
    dashes = any(len(counts) < len(rows) for counts in files.values())
    footnote = "-: the file does not declare the label, so it says nothing of it." if dashes else ""
    Table(title, ("label", *files, "together" if files else "count", ""), rows, footnote=footnote).print()
    print(f"{len(found.kept)} kept, {len(found.new)} new")
    if found.flip_pairs and not any(line.startswith("Left/right pairs:") for line in found.notes):
        print("Left/right pairs:", ", ".join(map(":".join, found.flip_pairs)))
    for line in found.notes:
        print(line)
    if found.missing:
        outcome = "goes on without them" if options.get("skip_missing") else "stops unless it is given --skip-missing"
        print(f"{counted(found.missing, 'image[ is|s are]')} missing. Training {outcome}:")
        more = len(found.missing) - _MISSING_LISTED
        print(*found.missing[:_MISSING_LISTED], *([f"and {more} more"] if more > 0 else ()), sep="\n")
    if found.picture:
        print(f"Samples: {found.picture}")
    if found.refusal:
        raise mmikl.InputError(found.refusal)
