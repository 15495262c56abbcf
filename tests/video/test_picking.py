"""`pick`: the choice on worked examples, and the folder that the command leaves."""

import json
import shutil

import cv2
import numpy as np
import pytest

import mmikl
from mmikl.core.coverage import doubt_weights, embedded, most_covering

NOTHING = np.empty((0, 1))


def on_a_line(places, count, weights=None, labelled=NOTHING):
    weights = np.ones(len(places)) if weights is None else np.array(weights)
    return [places[at] for at in most_covering([np.array([[x]]) for x in places], weights, np.array(labelled), count)]


def test_one_choice_is_the_median_and_not_the_outlier():
    assert on_a_line([0, 1, 2, 3, 100], 1) == [2]


def test_later_choices_are_unlike_the_earlier_and_unlike_what_is_labelled():
    places = [0, 1, 2, 50, 51, 52, 53, 54, 90, 91, 92]
    assert on_a_line(places, 3) == [52, 1, 91]
    assert on_a_line(places, 2, labelled=[[1], [52]])[0] == 91


def test_of_two_like_groups_the_unsure_one_comes_first():
    places = [-11, -10, -9, 9, 10, 11]
    for doubts, expected in (([0, 0, 0, 1, 1, 1], [10]), ([1, 1, 1, 0, 0, 0], [-10])):
        assert on_a_line(places, 1, doubt_weights(np.array(doubts)), labelled=[[0]]) == expected
    assert doubt_weights(np.array([0.2, -7, 0.9])).tolist() == [2, 1, 3]


def test_an_image_counts_by_every_thing_in_it():
    images = [np.array([[0.0]]), np.array([[10.0]]), np.array([[1.0], [9.0]])]
    assert most_covering(images, np.ones(4), NOTHING, 5)[0] == 2


def test_each_kind_of_feature_weighs_the_same_whatever_its_unit():
    rng = np.random.default_rng(0)
    table = embedded(1000 * rng.normal(size=(50, 80)), rng.normal(size=(50, 2)), np.ones((50, 40)))
    assert [part.var(0).sum() for part in np.split(table, [32, 34], 1)] == pytest.approx([1, 1, 0], abs=1e-4)


def test_frames_are_copied_with_their_labels_and_are_not_picked_again(command, first, film, figure_frames, tmp_path):
    rng, scenes = np.random.default_rng(0), [0] * 6 + [1] * 3 + [2] * 3
    frames = [cv2.add(figure_frames[scene], rng.integers(0, 3, (192, 192, 3), np.uint8)) for scene in scenes]
    film(tmp_path / "videos/a.avi", frames[:8])
    film(tmp_path / "videos/b.avi", frames[8:])

    def scenes_in(folder):
        copies = [cv2.imread(str(path)) for path in folder.rglob("*.png")]
        return sorted(
            scene for scene, frame in zip(scenes, frames, strict=True) if any((frame == c).all() for c in copies)
        )

    done = command("pick", first.path, tmp_path / "videos", "--count", 2, "--out", tmp_path / "one")
    assert done.status == 0 and "Picked 2 of 12" in done.out and len(set(scenes_in(tmp_path / "one"))) == 2
    assert done.out.endswith(f"  mmikl add {first.path} {tmp_path / 'one'} --refine-all --out NEW\n")
    coco = json.loads(next((tmp_path / "one").rglob("*.json")).read_text())
    assert [each["num_keypoints"] for each in coco["annotations"]] == [7, 7]

    again = mmikl.pick(first, tmp_path / "videos", 1, tmp_path / "two", labelled=tmp_path / "one", format="cvat")
    assert again.candidates == 10 and sorted(scenes_in(tmp_path / "one") + scenes_in(again.path)) == [0, 1, 2]
    few = mmikl.pick(first, tmp_path / "videos", 3, tmp_path / "three", candidates=3)
    assert sorted((image.video, image.video_frame) for image in few.images) == [
        ("a.avi", 1),
        ("a.avi", 5),
        ("b.avi", 1),
    ]
    words = "--labelled", tmp_path / "one", again.path, "--format", "tps", "--out", tmp_path / "four"
    last = command("pick", first.path, tmp_path / "videos", "--count", 1, *words).out
    assert "Picked 1 of 9" in last and f"--names {' '.join(first.manifest.labels.names)} --refine-all" in last
    with pytest.raises(mmikl.InputError, match="VOC holds no keypoints"):
        mmikl.pick(first, tmp_path / "videos", 1, tmp_path / "five", format="voc")
    refused = command("pick", first.path, tmp_path / "videos", "--count", 2, "--out", tmp_path / "one")
    assert refused.status == 2 and "may hold corrected labels" in refused.err


def test_a_detector_picks_no_copy_of_an_image_and_its_folder_can_be_read_as_labels(command, detector, shapes, tmp_path):
    (tmp_path / "in").mkdir()
    for name, number in dict(a=0, b=0, c=1, d=2).items():
        shutil.copy(shapes.folder / f"images/old-{number:03}.png", tmp_path / f"in/{name}.png")
    done = command("pick", detector.path, tmp_path / "in", "--count", 9, "--out", tmp_path / "out", "--format", "yolo")
    assert done.status == 0 and "Picking only 3 images" in done.err
    read = mmikl.convert(tmp_path / "out", tmp_path / "read.json").labels
    assert [image.path.name for image in read.images] == ["a.png", "c.png", "d.png"]
    assert (
        len(list(read.instances()))
        == len(mmikl.predict(detector, read.images[0].path.parent, threshold=0.3)["annotations"])
        > 0
    )
    assert read.images[1].path.read_bytes() == (tmp_path / "in/c.png").read_bytes()
