"""What the old model makes of a step's images, before training."""

from mmikl.annotations.records import Labels
from mmikl.core.model_dir import Model
from mmikl.core.splits import sample_of
from mmikl.det.inference import predict_boxes
from mmikl.det.scoring import confusions
from mmikl.errors import listing
from mmikl.tasks.data import Framing

_MOST_IMAGES_SURVEYED = 100


def survey(old: Model, labels: Labels, framing: Framing) -> list[str]:
    refined = set(old.labels.names) & set(labels.names)
    sample = sample_of(labels, _MOST_IMAGES_SURVEYED).only([name for name in labels.names if name not in refined])
    taken, seen = confusions(sample, predict_boxes(old, sample, framing.device))
    lines = []
    for name, counts in taken.items():
        shares = [f"{count / counts.total():.0%} {other or 'nothing'}" for other, count in counts.most_common(3)]
        lines.append(f"The old model takes {name} for: {', '.join(shares)}.")
    if unseen := [name for name in old.labels.names if name not in seen | refined]:
        lines.append(f"It never sees {listing(unseen, 20)} in {len(sample.images)} images; those are least protected.")
    return lines
