"""What a step with unlabelled images is to label, and what comes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mmikl.annotations.records import Labels
from mmikl.core.part_options import with_part_options
from mmikl.core.scores import Scores
from mmikl.errors import InputError, listing
from mmikl.registry import LABELLERS, build


@dataclass(frozen=True)
class Labelling:
    """The part of a step that comes before training.

    Attributes:
        labellers: Their configs, in the order in which they refine each other.
        labelled: The user's labels.
        unlabelled: The instances to label. There are none in a first step, where a labeller only learns.
        predictions: Keypoints that another tool predicted, used as pseudo-labels.
        rounds: How often the step trains. From the second time on, the last student labels.
    """

    labellers: Sequence[Mapping[str, Any]]
    labelled: Labels
    unlabelled: Labels
    predictions: Labels | None
    rounds: int
    seed: int

    @property
    def name(self) -> str:
        return "+".join(str(config["type"]) for config in self.labellers)


@dataclass(frozen=True)
class Labelled:
    """The unlabelled instances with scored points, the labellers' leave-one-out error, and what they have learned."""

    labels: Labels
    estimate: Scores | None = None
    state: dict[str, Any] = field(default_factory=dict)


def labeller_configs(chain: str, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For names joined by ``+``. Each labeller is built once, so that a wrong option is refused now."""
    LABELLERS.import_from_location()
    known = {name.lower(): name for name in LABELLERS.module_dict}
    names = [name.strip().lower() for name in chain.split("+")]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"Unknown labeller {listing(unknown)}. There are {', '.join(known)}; join several with +.")
    chosen = [dict(type=known[name]) for name in dict.fromkeys(names)]
    configs = with_part_options(chosen, options, LABELLERS, "--labeller-options", "dino.layers=[6]")
    for config in configs:
        build(LABELLERS, config)
    return configs


def joined(labelled: Labels, more: Labels) -> Labels:
    """One set to train on, in which the further instances are of the labelled ones' category."""
    category = next(labelled.instances())[1].category
    more = more.with_instances(replace(each, category=category) for _, each in more.instances())
    return replace(labelled, images=(*labelled.images, *more.images))
