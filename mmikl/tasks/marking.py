"""Runs a model over footage, one picture after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.console import note
from mmikl.core.footage import Footage, open_footage
from mmikl.core.label_files import boxes_among
from mmikl.core.thresholds import Threshold
from mmikl.core.video import Picture, Video
from mmikl.errors import counted
from mmikl.openmmlab.devices import choose_device
from mmikl.tasks.model_loading import open_framing, open_model
from mmikl.tasks.options import FramingOptions
from mmikl.tasks.prediction import Predictor, with_instances
from mmikl.tasks.task import task_of


@dataclass(frozen=True)
class Marking:
    """A loaded model and what it is to mark.

    Attributes:
        footage: Its still images have the instances in which the model is to look.
        in_frames: For each video, a frame with the instances that all of its frames get.
    """

    predictor: Predictor
    footage: Footage
    in_frames: dict[Path, ImageRecord]
    has_threshold: bool

    def reported(self, image: ImageRecord) -> ImageRecord:
        """All of the predictions, unless the user gave a threshold."""
        return self.predictor.trimmed(image) if self.has_threshold else image

    def frames(self, video: Video, wanted: Callable[[int], bool] = lambda index: True) -> Iterator[Picture]:
        """Ready for the predictor."""
        first = self.in_frames[video.path]
        for image, pixels in video.pictures(wanted):
            yield with_instances(Picture(replace(image, spacing=first.spacing), pixels), first.instances)

    def parts(self) -> Iterator[tuple[Video | None, Iterator[Picture]]]:
        """The marked still images, if there are any, and then each video with its marked frames."""
        count = empty = 0

        def tallied(pictures: Iterator[Picture]) -> Iterator[Picture]:
            nonlocal count, empty
            for picture in pictures:
                count, empty = count + 1, empty + (not picture.image.instances)
                yield picture

        if self.footage.stills:
            yield None, tallied(self.predictor.mark(self.footage.decoded(self.footage.stills)))
        for video in self.footage.videos:
            yield video, tallied(self.predictor.follow(self.frames(video), video.rate))
        if empty and self.predictor.finds_subjects:
            note(counted(empty, f"of {count} images [has|have] no box, and get[s|] no prediction."))


def open_marking(
    model: AnyPath,
    images: AnyPath,
    *,
    weights: AnyPath | None = None,
    trust_weights: bool = False,
    boxes: AnyPath | None = None,
    detector: AnyPath | None = None,
    detector_weights: AnyPath | None = None,
    detector_class: str | None = None,
    spacing: float | None = None,
    threshold: Threshold | None = None,
    device: str | None = None,
) -> Marking:
    """The arguments are those of :func:`mmikl.predict`. Whatever is wrong with them is refused now."""
    opened = open_model(model, weights, trust_weights)
    finding = FramingOptions(
        detector=detector, detector_weights=detector_weights, detector_class=detector_class, trust_weights=trust_weights
    )
    task, framing = task_of(opened), open_framing(finding, choose_device(device), boxes)
    footage = open_footage(Path(images), spacing, videos=not boxes)
    firsts = tuple(replace(video.record(0), spacing=spacing) for video in footage.videos)
    pictures = Labels(str(images), (*footage.stills, *firsts))
    given = boxes_among(Path(boxes), pictures, footage.folder) if boxes else None
    predictor = task.predictor(opened, framing, threshold)
    regions = (pictures if predictor.finds_subjects else task.data.regions(opened, pictures, given, framing)).images
    stills, firsts = regions[: len(footage.stills)], regions[len(footage.stills) :]
    return Marking(
        predictor, replace(footage, stills=stills), {first.path: first for first in firsts}, threshold is not None
    )
