"""What the old model makes of a step's images, before training."""

from mmikl.annotations.records import Labels
from mmikl.core.model_dir import Model
from mmikl.core.splits import sample_of
from mmikl.det.inference import predict_boxes
from mmikl.det.scoring import confusions
from mmikl.errors import listing
from mmikl.tasks.data import Framing

_MOST_IMAGES_SURVEYED = 100
_MOST_NAMED = 3


def survey(old: Model, labels: Labels, framing: Framing) -> list[str]:
    refined = set(old.labels.names) & set(labels.names)
    sample = sample_of(labels, _MOST_IMAGES_SURVEYED).only([name for name in labels.names if name not in refined])
    taken, seen = confusions(sample, predict_boxes(old.whole or old, sample, framing.device))
    lines = []
    for name, counts in taken.items():
        shares = [f"{other} ({max(n / counts.total(), 0.01):.0%})" for other, n in counts.most_common() if other]
        lines += [f"The old model takes {name} for {', '.join(shares[:_MOST_NAMED])}."] if shares else []
    if distinct := [name for name, counts in taken.items() if not any(counts)]:
        lines.append(f"The old model does not mistake {listing(distinct, 20)} for any of its classes.")
    if unseen := [name for name in old.labels.names if name not in seen | refined]:
        lines.append(
            f"Beside the new objects, it finds no {listing(unseen, 20)} in {len(sample.images)} of these images. "
            "Those classes are the hardest to keep."
        )
    return lines
