"""Makes instances of the boxes and points that drawing tools keep as separate shapes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Box, Instance, Point
from mmikl.formats.parsing.collecting import OBJECT, Collector

Outline = Sequence[Sequence[float]]

_MARGIN = 1 / 8


@dataclass(eq=False, slots=True)
class Region:
    """A box or a polygon. ``group`` ties it to points for certain, and ``tag`` only settles a doubt."""

    label: str
    outline: Outline
    origin: str
    group: str | None = None
    tag: str | None = None
    #: Whether it outlines what is visible, which may be only a part of an object.
    is_polygon: bool = False
    mask: Mask | None = None
    track: int | None = None
    crowd: bool = False
    box: Box = field(init=False)

    @classmethod
    def of_polygon(cls, label: str, outline: Outline, origin: str, group: str | None = None) -> "Region":
        return cls(label, outline, origin, group, is_polygon=True, mask=Mask.of_outlines([outline]))

    @classmethod
    def of_mask(cls, label: str, mask: Mask, origin: str, group: str | None = None) -> "Region":
        corners = mask.corners
        return cls(label, [corners[:2], corners[2:]], origin, group, is_polygon=True, mask=mask)

    def __post_init__(self) -> None:
        self.box = Box.around(self.outline)

    def instance(self, category: str, points: dict[str, Point], origin: str) -> Instance:
        return Instance(category, self.box, points, crowd=self.crowd, origin=origin, mask=self.mask, track=self.track)

    def holds(self, box: Box, margin: float = 0) -> bool:
        slack = margin * max(self.box.width, self.box.height)
        x, y, width, height = self.box
        return (
            x - slack <= box.x
            and box.x + box.width <= x + width + slack
            and y - slack <= box.y
            and box.y + box.height <= y + height + slack
        )

    def encloses(self, point: Point) -> bool:
        """By the number of edges that a ray from the point crosses. Two corners stand for a box."""
        edges = zip(self.outline, [*self.outline[1:], self.outline[0]], strict=True)
        crossed = sum(
            (ay > point.y) != (by > point.y) and point.x < ax + (point.y - ay) * (bx - ax) / (by - ay)
            for (ax, ay), (bx, by) in edges
        )
        return len(self.outline) < 3 or crossed % 2 == 1


@dataclass(eq=False, slots=True)
class Marks:
    """Named points that belong together: a single one, or a skeleton, which has a ``label``."""

    points: list[tuple[str, Point]]
    origin: str
    group: str | None = None
    tag: str | None = None
    label: str | None = None
    track: int | None = None
    crowd: bool = False


def turned(box: Box, degrees: float, pivot: tuple[float, float]) -> Outline:
    """The corners of a box after a clockwise turn."""
    left, top, right, bottom = box.corners
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot[0], y - pivot[1]) for x, y in ((left, top), (right, top), (right, bottom), (left, bottom))]
    return [(pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos) for x, y in offsets]


def instances_of(shapes: Collection[Region | Marks | None], collector: Collector) -> list[Instance]:
    """One image's instances. Points go with the region of their group, or else with the only one that can hold them.

    Single points with neither a group nor a region make one instance together.
    """
    regions = [shape for shape in shapes if isinstance(shape, Region)]
    marks = [shape for shape in shapes if isinstance(shape, Marks)]
    if collector.hints.boxes_only and regions:
        marks = []
    regions, (wholes, singles) = _joined(regions, collector), _by_group(marks)
    members: dict[str | None, list[Region]] = defaultdict(list)
    for region in regions:
        members[region.group].append(region)
    in_use = {whole.group for whole in wholes if whole.group is not None}
    free = [region for region in regions if region.group not in in_use]

    choices = {}
    for whole in wholes:
        mates = members[whole.group] if whole.group is not None else []
        others = free if whole.group is None else members[None]  # a region of another group is another object
        choices[whole] = mates if len(mates) == 1 else _holders(whole, mates or others, collector)
    homes = _settled(choices)
    instances = []
    for whole in wholes:
        home = homes.get(whole)
        if choices[whole] and not home:
            collector.remark(
                "giving no box to {} instance[ that is|s that are] not grouped with one and could be", whole.origin
            )
        category = whole.label or (home.label if home else OBJECT)
        points = collector.points(whole.points, whole.origin, grouped=True)
        if home:
            instances.append(home.instance(category, points, whole.origin))
        else:
            instances.append(
                Instance(category, None, points, crowd=whole.crowd, origin=whole.origin, track=whole.track)
            )

    taken = set(homes.values())
    contents, strays = _share_out(singles, [region for region in regions if region not in taken], collector)
    for region, inside in contents.items():
        points = collector.points(inside, region.origin)
        instances.append(region.instance(region.label, points, region.origin))
    if strays:
        points = collector.points([point for stray in strays for point in stray.points], strays[0].origin)
        instances.append(Instance(OBJECT, None, points, origin=strays[0].origin))
    return instances


def _joined(regions: list[Region], collector: Collector) -> list[Region]:
    """Polygons of one label and group are the visible parts of one object. Two boxes may as well be two objects."""
    joined: list[Region] = []
    places: dict[tuple[str, str | None], int] = {}
    for region in regions:
        place = len(joined) if region.group is None else places.setdefault((region.label, region.group), len(joined))
        if place == len(joined):
            joined.append(region)
        elif region.is_polygon or joined[place].is_polygon:
            collector.remark("joining {} polygon[|s] to another of [its|their] label and group", region.origin)
            corners = Box.around([*joined[place].outline, *region.outline]).corners
            first = joined[place].mask
            mask = first.joined(region.mask) if first and region.mask else first or region.mask
            joined[place] = replace(joined[place], outline=[corners[:2], corners[2:]], is_polygon=True, mask=mask)
        else:
            collector.remark(
                "reading {} box[ as an object of its|es as objects of their] own, though grouped with a namesake",
                region.origin,
            )
            joined.append(region)
    return joined


def _by_group(marks: list[Marks]) -> tuple[list[Marks], list[Marks]]:
    """Skeletons and groups of points, and the points that are in neither."""
    wholes, singles = [], []
    groups: dict[str, Marks] = {}
    for mark in marks:
        if mark.label is None and mark.group is None:
            singles.append(mark)
        elif mark.label is not None or mark.group is None:
            wholes.append(mark)
        elif mark.group in groups:
            groups[mark.group].points += mark.points
        else:
            groups[mark.group] = mark
    return [*wholes, *groups.values()], singles


def _holders(marks: Marks, regions: list[Region], collector: Collector) -> list[Region]:
    if not regions:
        return []
    extent = Box.around(point for _, point in marks.points)
    near = [region for region in regions if region.holds(extent, _MARGIN)]
    if len(near) > 1:
        near = [region for region in near if marks.tag is not None and region.tag == marks.tag] or near
        near = [region for region in near if region.holds(extent)] or near
        near = [region for region in near if all(region.encloses(point) for _, point in marks.points)] or near
        near = [region for region in near if region.label not in collector.hints.ignore] or near
    return near


def _settled(choices: dict[Marks, list[Region]]) -> dict[Marks, Region]:
    """The matches that leave no doubt. A region has at most one instance of each skeleton."""
    homes: dict[Marks, Region] = {}
    while True:
        taken = {(region, whole.label) for whole, region in homes.items()}
        left = {w: [r for r in some if (r, w.label) not in taken] for w, some in choices.items() if w not in homes}
        only = {whole: regions[0] for whole, regions in left.items() if len(regions) == 1}
        claims = Counter((region, whole.label) for whole, region in only.items())
        certain = {whole: region for whole, region in only.items() if claims[region, whole.label] == 1}
        if not certain:
            return homes
        homes |= certain


def _share_out(
    singles: list[Marks], regions: list[Region], collector: Collector
) -> tuple[dict[Region, list[tuple[str, Point]]], list[Marks]]:
    """The points in each region, and those in none."""
    contents: dict[Region, list[tuple[str, Point]]] = {region: [] for region in regions}
    strays = []
    choices = [(single, _holders(single, regions, collector)) for single in singles]
    for single, holders in choices:
        if not holders:
            strays.append(single)
        elif len(holders) == 1:
            contents[holders[0]] += single.points
    certain = {(region, name) for region, inside in contents.items() for name, _ in inside}
    for single, holders in choices:
        if len(holders) > 1:
            lacking = [region for region in holders if (region, single.points[0][0]) not in certain]
            if len(lacking) == 1:
                contents[lacking[0]] += single.points
            else:
                collector.remark(
                    "leaving out {} point[ that lies|s that lie] in several boxes "
                    "(group each with its own, or --ignore a class)",
                    single.origin,
                )
    return contents, strays
