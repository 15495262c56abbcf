"""Takes the points that another tool has predicted."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.console import note, note_each
from mmikl.errors import InputError, listing
from mmikl.pose.framing import box_pairs
from mmikl.pose.lowshot.base import Guess, Labeller
from mmikl.registry import LABELLERS


@LABELLERS.register_module("file")
class File(Labeller):
    """The points of ``--predictions``, with their ``keypoint_scores`` or else full confidence. They outrank a prior."""

    def locate(self, known: Tensor, prior: Guess | None) -> Guess:
        points, confidence = self.scene.given[..., :2], self.scene.given[..., 2].clamp(0.01, 1)
        spread = self.scene.tolerance / (-2 * torch.log1p(-confidence.clamp(max=0.99))).sqrt()
        return Guess(points, spread, confidence).or_else(prior)


def matched(predictions: Labels, images: Sequence[ImageRecord], names: Sequence[str]) -> list[Instance]:
    """For each instance of ``images`` the prediction that lies in its box, or an empty one."""
    if set(names).isdisjoint(predictions.labelled_names):
        raise InputError(f"{predictions.source} predicts none of {listing(names)}. Pass --rename OLD=NEW.")
    if unread := [name for name in predictions.labelled_names if name not in names]:
        note(f"{predictions.source}: not taking {listing(unread)}, which the step does not add.")
    by_file = {i.path.resolve(): [x for x in i.instances if x.points] for i in predictions.only(names).images}
    result, stray = [], []
    for image in images:
        offered = by_file.get(image.path.resolve(), [])
        taken = {row: column for column, row in box_pairs(offered, image.instances).items()}
        result += [offered[taken[row]] if row in taken else Instance("") for row in range(len(image.instances))]
        stray += [each.origin for column, each in enumerate(offered) if column not in taken.values()]
    note_each(predictions.source, stray, "leaving out {} prediction[ that matches|s that match] no box")
    return result
