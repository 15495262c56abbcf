"""Follows boxes from frame to frame with MMDetection's ByteTrack (Zhang et al., ECCV 2022)."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch
from mmdet.models.trackers import ByteTracker
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from mmikl.annotations.records import ImageRecord
from mmikl.core.video import Picture

#: How long a subject may go unseen and still keep its number.
_SECONDS_UNSEEN = 1.0
#: A box that scores less cannot even carry a track on.
_FAINT = 0.1
_FRAMES_TO_CONFIRM = 2


def tracked(
    pictures: Iterable[Picture], rate: float, trimmed: Callable[[ImageRecord], ImageRecord], by_class: bool = True
) -> Iterator[Picture]:
    """The frames of one video, with a track on every sure box, and on a weaker one that carries a track on.

    Args:
        rate: Frames a second.
        trimmed: Leaves an image only its sure instances.
        by_class: Whether a track keeps to one class.
    """
    # Its thresholds are the same for all classes. So it is given each box's position in place of a score, with the
    # sign saying if the box is sure. That also tells which is which, once it has sorted them.
    tracker = ByteTracker(
        motion=dict(type="mmdet.KalmanFilter"),
        obj_score_thrs=dict(high=0, low=-math.inf),
        init_track_thr=0,
        weight_iou_with_det_scores=False,
        match_iou_thrs=dict(high=0.1, low=0.5, tentative=0.1),
        num_tentatives=_FRAMES_TO_CONFIRM,
        num_frames_retain=max(2, round(_SECONDS_UNSEEN * rate)),
    )
    classes: dict[str, int] = {}
    for index, (image, pixels) in enumerate(pictures):
        boxes, kinds, places, sure = [], [], [], set(map(id, trimmed(image).instances))
        for place, each in enumerate(image.instances, 1):
            if (
                each.box
                and all(0 < side < math.inf for side in each.box[2:])
                and (id(each) in sure or (each.score or 0) >= _FAINT)
            ):
                boxes.append(each.box.corners)
                kinds.append(classes.setdefault(each.category, len(classes)) if by_class else 0)
                places.append(place if id(each) in sure else -place)
        given = InstanceData(
            bboxes=torch.tensor(boxes, dtype=torch.float64).reshape(-1, 4),
            labels=torch.tensor(kinds, dtype=torch.long),
            scores=torch.tensor(places, dtype=torch.long),
        )
        found = tracker.track(DetDataSample(metainfo=dict(frame_id=index), pred_instances=given))
        tracks = dict(zip(found.scores.abs().tolist(), (found.instances_id + 1).tolist(), strict=True))
        for history in tracker.tracks.values():  # it would keep every box of every frame
            for key in tracker.memo_items:
                del history[key][:-_FRAMES_TO_CONFIRM]
        instances = (replace(each, track=tracks.get(place)) for place, each in enumerate(image.instances, 1))
        yield Picture(replace(image, instances=tuple(instances)), pixels)
