"""Draws pigs in a pen, seen from above: the data of the tutorial on animals in video."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from mmikl.annotations.records import Instance, Labels, Point
from mmikl.core.video import Video, writing_video
from mmikl.tasks.scenes import Scene, numbered, write_scenes

#: In a pig's own frame, in which it looks along the real axis.
_PLACES = dict(snout=42 + 0j, left_ear=20 - 20j, right_ear=20 + 20j, rump=-36 + 0j, tail=-44 + 0j)
_BODY = ("snout", "left_ear", "right_ear", "rump")
_SKELETON = (("snout", "left_ear"), ("snout", "right_ear"), ("left_ear", "rump"), ("right_ear", "rump"))
_SIDE, _LANES = 256, (46, 128, 210)
_ENDS, _MOST_TURN = (58, 198), 0.3
_FRAMES, _RATE = 40, 10
_VIDEOS = ("monday", "tuesday")
_PINK, _DARK_PINK, _BROWN, _WHITE = (190, 175, 245), (140, 115, 205), (50, 45, 90), (240, 240, 250)


def _pen(floor: np.ndarray, pigs: Iterable[tuple[complex, float]]) -> Scene:
    """Each pig has a place and a heading in radians."""
    canvas, instances = cv2.resize(floor, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC), []
    for centre, heading in pigs:
        places = {name: centre + place * np.exp(1j * heading) for name, place in _PLACES.items()}
        at = {name: (round(place.real), round(place.imag)) for name, place in places.items()}
        middle = round(centre.real), round(centre.imag)
        cv2.line(canvas, at["rump"], at["tail"], _PINK, 3, cv2.LINE_AA)
        cv2.ellipse(canvas, middle, (38, 22), np.degrees(heading), 0, 360, _PINK, -1, cv2.LINE_AA)
        for name, radius, colour in (
            ("snout", 8, _BROWN),
            ("left_ear", 7, _DARK_PINK),
            ("right_ear", 7, _DARK_PINK),
            ("tail", 4, _WHITE),
        ):
            cv2.circle(canvas, at[name], radius, colour, -1, cv2.LINE_AA)
        points = {name: Point(round(place.real, 1), round(place.imag, 1)) for name, place in places.items()}
        instances.append(Instance("animal", points=points))
    return Scene(canvas, tuple(instances))


def _floor(rng: np.random.Generator) -> np.ndarray:
    return (rng.integers(0, 30, (8, 8, 1)) + np.array([55, 95, 110])).astype(np.uint8)


def _still(rng: np.random.Generator) -> Scene:
    places = (complex(rng.uniform(*_ENDS), y + rng.uniform(-5, 5)) for y in _LANES)
    return _pen(_floor(rng), [(at, np.pi * rng.integers(2) + rng.uniform(-_MOST_TURN, _MOST_TURN)) for at in places])


def film(video: str) -> Iterator[Scene]:
    """The frames of one of the videos, in which each pig crosses the pen."""
    rng = np.random.default_rng(1 + _VIDEOS.index(video))
    floor, phases, leftwards = _floor(rng), rng.uniform(0, 2 * np.pi, 3), rng.permutation([0, 1, int(rng.integers(2))])
    for share in np.linspace(0, 1, _FRAMES):
        xs = np.interp(np.where(leftwards, 1 - share, share), (0, 1), _ENDS)
        headings = np.pi * leftwards + _MOST_TURN * np.sin(phases + 6 * share)
        yield _pen(floor, zip(map(complex, xs, _LANES), headings.tolist(), strict=True))


def sample_pigs(folder: Path) -> dict[str, str]:
    rng, body = np.random.default_rng(0), Labels("", (), ("animal",), _BODY, _SKELETON)
    write_scenes(folder / "project", numbered("pen", (_still(rng) for _ in range(60))), body, "deeplabcut")
    tails = numbered("tails", (_still(rng) for _ in range(50)))
    write_scenes(folder / "tails.csv", tails, Labels("", (), ("animal",), ("tail",)))
    (folder / "videos").mkdir()
    for name in _VIDEOS:
        path = folder / f"videos/{name}.mp4"
        with writing_video(path, Video(path, name, (_SIDE, _SIDE), _RATE, _FRAMES)) as add:
            for frame in film(name):
                add(cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2RGB))
    return {
        "project/": "60 frames with 4 keypoints on each of 3 pigs, and no boxes (DeepLabCut)",
        "tails.csv": "50 other frames with only the tip of each tail",
        "videos/": f"{len(_VIDEOS)} videos of {_FRAMES} frames, with no labels",
    }
