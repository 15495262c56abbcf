"""Images that show the same thing never lie on both sides of a score without a word."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.images import with_checked_images
from mmikl.core.kinship import copies, report_shared
from mmikl.core.splits import hold_out


def named(names):
    return Labels("l", tuple(ImageRecord(n, Path(n), (8, 8), instances=(Instance("cat"),)) for n in names), ("cat",))


def drawn(folder, pictures):
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / name)
    labels = named(pictures)
    return with_checked_images(
        replace(labels, images=tuple(replace(i, path=folder / i.name) for i in labels.images)), True
    )


def noise(seed):
    return np.random.default_rng(seed).integers(0, 200, (8, 8), np.uint8)


def held(labels, share, seed):
    return [image.name for image in hold_out(labels, share, seed)[1].images]


@pytest.mark.parametrize("seed", range(5))
def test_roboflows_copies_stay_on_one_side(seed):
    names = held(
        named(f"{photo}_jpg.rf.{copy}f{ord(photo)}.jpg" for copy in "abc" for photo in "pqrstuvwxy"), 0.2, seed
    )
    assert len(names) == 6 and len({name[0] for name in names}) == 2


def test_equal_pixels_are_copies_in_any_format(tmp_path):
    Image.fromarray(noise(0)).save(tmp_path / "lossy.jpg")
    decoded = np.asarray(Image.open(tmp_path / "lossy.jpg").convert("RGB"))
    labels = drawn(tmp_path, {"a.jpg": noise(0), "b.png": noise(1), "c.bmp": decoded, "d.png": noise(1) + 1})
    assert copies(labels.images) == [[0, 2], [1], [3]]


def test_nothing_is_held_out_of_copies_of_one_photo(tmp_path, capsys):
    labels = drawn(tmp_path, {f"{name}.png": noise(0) for name in "abcd"})
    assert hold_out(labels, 0.5, 0) == (labels, None) and "3 images are copies" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "form",
    ["{clip}/frame_{frame:06}.png", "{clip}_mp4-{frame}_jpg.rf.{frame}e1.jpg", "{frame:08x}-{clip}frame{frame}.png"],
)
def test_a_short_clip_is_held_out_whole(form, seed):
    clips = {form.format(clip=clip, frame=frame): clip for clip in "pqrstuvwxy" for frame in range(20)}
    names = held(named(clips), 0.1, seed)
    assert len(names) == 20 and len({clips[name] for name in names}) == 1


def test_frames_are_known_by_their_looks_too(tmp_path):
    labels = drawn(tmp_path, {f"{clip}{n}.png": noise(ord(clip)) + n for clip in "pqrst" for n in range(4)})
    assert all(len({name[0] for name in held(labels, 0.2, seed)}) == 1 for seed in range(5))


@pytest.mark.parametrize(
    ("scored", "message"),
    [
        ({"copy.png": noise(0), "new.png": noise(1)}, "1 of the 2 images to score on are also trained on"),
        ({"f1.png": noise(0) + 1}, "neighbours are trained on"),
        ({"f1.png": noise(1)}, ""),
    ],
)
def test_validation_images_that_are_trained_on_are_reported(tmp_path, capsys, scored, message):
    report_shared(drawn(tmp_path, {"f0.png": noise(0)}), drawn(tmp_path, scored))
    said = capsys.readouterr().err
    assert message in said and bool(said) == bool(message)
