"""Draws labels or predictions, with their names, over the images that they belong to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from mmikl.annotations.records import CONFIDENT, Box, ImageRecord, Instance, Labels
from mmikl.core.fonts import font_for
from mmikl.core.label_space import LabelSpace
from mmikl.core.pixels import read_image
from mmikl.report.pictures import as_png

_INCHES = 2.6
_SHOWN_SIDE = 600
_LONGEST_NAME = 24
_OUTLINE = [withStroke(linewidth=1.5, foreground="black")]


class Cell(NamedTuple):
    """One picture. A ``mirrored`` one shows its labels as training sees them after a flip."""

    image: ImageRecord
    caption: str = ""
    mirrored: bool = False


def cases(labels: Labels) -> list[ImageRecord]:
    """What one picture shows: an instance of keypoints, or an image of boxes."""
    if labels.keypoints:
        return [replace(image, instances=(instance,)) for image, instance in labels.instances()]
    return list(labels.images)


def confident(image: ImageRecord) -> ImageRecord:
    """Without the predicted boxes that are too unsure to draw."""
    shown = (each for each in image.instances if each.points or each.score is None or each.score >= CONFIDENT)
    return replace(image, instances=tuple(shown))


def overlay_grid(rows: Mapping[str, Sequence[Cell]], labels: LabelSpace, named: bool = True) -> bytes:
    """A PNG file with one row of pictures under each heading. Unless ``named``, keypoints show no names."""
    columns = max(map(len, rows.values()))
    with font_for([*labels.names, *(cell.caption for cells in rows.values() for cell in cells)]):
        figure = Figure(figsize=(_INCHES * columns + 0.3, _INCHES * len(rows) + 0.2), layout="constrained")
        for (heading, cells), row in zip(rows.items(), figure.subplots(len(rows), columns, squeeze=False), strict=True):
            for cell, axes in zip(cells, row, strict=True):
                _draw(axes, cell, labels, named)
            row[0].set_ylabel(heading, parse_math=False)
        return as_png(figure)


def _view(image: ImageRecord) -> Box:
    """The surroundings of a lone instance of keypoints, or else the whole image."""
    first = image.instances[0] if image.instances else None
    if first is None or first.box is None or not first.points or first.box == image.frame:
        return image.frame
    x, y, width, height = first.box
    side = 1.3 * max(width, height)
    return Box(x + (width - side) / 2, y + (height - side) / 2, side, side)


def _draw(axes: Axes, cell: Cell, labels: LabelSpace, named: bool) -> None:
    image, view = cell.image, _view(cell.image)
    step = max(1, int(max(view[2:]) // _SHOWN_SIDE))
    pixels = read_image(image.path, image.video_frame)[::step, ::step, ::-1]
    axes.imshow(pixels, extent=(0, image.frame.width, image.frame.height, 0))
    left, top, right, bottom = view.corners
    axes.set(xticks=[], yticks=[], xlim=(right, left) if cell.mirrored else (left, right), ylim=(bottom, top))
    axes.set_title(cell.caption, fontsize=8, parse_math=False)
    for instance in image.instances:
        _draw_instance(axes, instance, labels, labels.partners if cell.mirrored else {}, named)


def _draw_instance(axes: Axes, instance: Instance, labels: LabelSpace, swaps: Mapping[str, str], named: bool) -> None:
    def colour(name: str) -> tuple[float, float, float]:
        red, green, blue = labels.colours.get(name, (255, 255, 255))
        return red / 255, green / 255, blue / 255

    def write(name: str, x: float, y: float) -> None:
        text = axes.annotate(name[:_LONGEST_NAME], (x, y), (3, 3), textcoords="offset points", parse_math=False)
        text.set(color="white", fontsize=7, path_effects=_OUTLINE, clip_on=True, in_layout=False)

    if instance.box:
        x, y, width, height = instance.box
        axes.add_patch(Rectangle((x, y), width, height, fill=False, linewidth=1.2, edgecolor=colour(instance.category)))
        if not instance.points:
            write(instance.category, x + width if axes.xaxis_inverted() else x, y)
    for own_name, point in instance.points.items():
        name = swaps.get(own_name, own_name)
        axes.plot(point.x, point.y, "o", color=colour(name), markersize=4, markeredgecolor="black", markeredgewidth=0.4)
        if named:
            write(name, point.x, point.y)
