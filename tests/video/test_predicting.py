"""`predict` on videos: what it writes, what it holds, and what is left when it is stopped."""

import csv
import errno
import gc
import json

import cv2
import numpy as np
import pytest

import mmikl
from mmikl.annotations.records import ImageRecord
from mmikl.core.spool import Spool
from mmikl.core.video import Video


@pytest.fixture
def videos(film, figure_frames, tmp_path):
    film(tmp_path / "videos/a.avi", figure_frames[:3])
    film(tmp_path / "videos/day 2/a.mkv", figure_frames[3:5], rate=4)
    film(tmp_path / "videos/day 2/a.avi", figure_frames[5:9])
    return tmp_path / "videos"


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_a_folder_of_videos_and_images_with_one_that_is_unreadable(command, first, videos, figure_frames, tmp_path):
    (videos / "broken.mp4").write_text("no video")
    cv2.imwrite(str(videos / "still.png"), figure_frames[4])
    out = tmp_path / "out"
    done = command("predict", first.path, videos, "--save", out / "a.csv", "--json", out / "a.json", "--out", out)
    assert (
        done.status == 0 and "10 instances in 10 images" in done.out and "could not be read: 'broken.mp4'" in done.out
    )
    assert files(out) == ["a.csv", "a.json", "a.mp4", "day 2/a.avi.mp4", "day 2/a.mkv.mp4", "still.png"]
    assert Video.open(out / "day 2/a.avi.mp4").length == 4

    coco = json.loads((out / "a.json").read_text())
    expected = [(None, None, None), *(("a.avi", n, n / 10) for n in range(3))]
    expected += [*(("day 2/a.avi", n, n / 10) for n in range(4)), ("day 2/a.mkv", 0, 0), ("day 2/a.mkv", 1, 0.25)]
    assert [tuple(map(image.get, ("video", "frame", "time"))) for image in coco["images"]] == expected
    still, *_, last = coco["annotations"]
    assert last["keypoints"] == pytest.approx(still["keypoints"], abs=0.01)  # they show the same
    assert (still.get("track_id"), last["track_id"]) == (None, 1)
    saved = rows(out / "a.csv")[-1]
    assert (saved["video"], saved["frame"], float(saved["time"]), saved["track"]) == ("day 2/a.mkv", "1", 0.25, "1")


def test_the_iterator_gives_what_predict_returns_and_leaves_the_hosts_alone(first, videos):
    import torch
    from mmengine.registry import DefaultScope

    scope, frames = DefaultScope.get_current_instance(), []
    for frame in mmikl.iter_predictions(first, videos):
        assert DefaultScope.get_current_instance() is scope and torch.is_grad_enabled()
        frames.append(frame)
    coco = mmikl.predict(first, videos)
    assert [each for frame in frames for each in frame["annotations"]] == [
        each | dict(category="figure") for each in coco["annotations"]
    ]
    assert frames[4].items() > coco["images"][4].items()
    assert frames[4]["keypoint_names"] == coco["categories"][0]["keypoints"]


def test_no_more_frames_are_held_late_in_a_video_than_early(first, film, figure_frames, tmp_path, monkeypatch):
    held, append = [], Spool.append

    def counting(spool, image):
        if image.video_frame in (1, 385):
            held.append(sum(type(each) is ImageRecord for each in gc.get_objects()))
        append(spool, image)

    monkeypatch.setattr(Spool, "append", counting)
    video = film(tmp_path / "a.avi", [figure_frames[0][::8, ::8]] * 450)
    assert mmikl.save_predictions(first, video, save=tmp_path / "a.csv").images == 450
    assert 0 < held[1] <= held[0] + 10


def test_an_image_is_decoded_once_and_a_batch_has_crops_of_several(first, edited_legs, tmp_path, monkeypatch):
    from mmpose.models import TopdownPoseEstimator

    def three_boxes(coco):
        boxes = ((image["id"], [x, 0, 90, 190]) for image in coco["images"] for x in (0, 50, 100))
        coco["annotations"] = [dict(image_id=image, category_id=1, bbox=box) for image, box in boxes]

    boxes, decoded, batches = edited_legs(three_boxes), [], []
    decode, run = cv2.imdecode, TopdownPoseEstimator.predict
    monkeypatch.setattr(cv2, "imdecode", lambda *given: decoded.append(1) or decode(*given))
    monkeypatch.setattr(TopdownPoseEstimator, "predict", lambda m, x, s: batches.append(len(x)) or run(m, x, s))
    found = mmikl.predict(first, tmp_path / "images", boxes=boxes, out=tmp_path / "drawn")["annotations"]
    assert (len(decoded), batches) == (12, [36])
    alone = mmikl.predict(first, tmp_path / "images/legs-007.png", boxes=boxes)["annotations"]
    assert np.allclose([each["keypoints"] for each in found[21:24]], [each["keypoints"] for each in alone], atol=0.01)


@pytest.mark.parametrize(
    ("mishap", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 1)]
)
def test_after_a_mishap_the_finished_videos_are_whole(command, first, videos, tmp_path, monkeypatch, mishap, status):
    out, append = tmp_path / "out", Spool.append

    def failing(spool, image):
        if image.name == "day 2/a.avi/frame_000002.png":
            raise mishap
        append(spool, image)

    words = "predict", first.path, videos, "--save", out / "a.csv", "--out", out
    with monkeypatch.context() as patch:
        patch.setattr(Spool, "append", failing)
        stopped = command(*words)
    assert stopped.status == status and "a.csv.finished" in stopped.err
    assert files(out) == ["a.csv.finished/a.avi.csv", "a.mp4"] and Video.open(out / "a.mp4").length == 3
    finished = rows(out / "a.csv.finished/a.avi.csv")

    assert command("predict", first.path, videos / "day 2", "--save", out / "b.csv").status == 0
    assert command(*words).status == 0
    assert not list(out.glob("*.finished"))
    assert finished == [row for row in rows(out / "a.csv") if row["video"] == "a.avi"] != []


def test_boxes_keep_their_tracks_and_saved_ones_are_the_sure_ones(detector, film, shape_frames, tmp_path):
    video = film(tmp_path / "a.avi", shape_frames)
    every = mmikl.predict(detector, video, save=tmp_path / "sure.json", out=tmp_path / "seen")["annotations"]
    sure = json.loads((tmp_path / "sure.json").read_text())["annotations"]
    assert len(every) > len(sure) == sum(each["score"] >= 0.3 for each in every)
    assert mmikl.save_predictions(detector, video, out=tmp_path / "seen").instances == len(sure)
    best = max(sure, key=lambda each: each["score"])
    followed = [each for each in every if each.get("track_id") == best["track_id"]]
    assert [each["image_id"] for each in followed] == [1, 2, 3, 4, 5, 6]
    assert np.ptp([each["bbox"][:2] for each in followed], axis=0).max() < 12


def test_thresholds_are_one_number_or_those_that_eval_saved(command, detector, shapes, tmp_path):
    image, names = shapes.folder / "images/old-000.png", detector.manifest.labels.names
    every = mmikl.predict(detector, image)["annotations"]
    best = max(every, key=lambda each: each["score"])
    least = {name: 0.1 if number == best["category_id"] else 1 for number, name in enumerate(names, 1)}
    (tmp_path / "scores.json").write_text(json.dumps(dict(thresholds=least)))

    def scores(threshold):
        found = json.loads(command("predict", detector.path, image, "--threshold", threshold).out)["annotations"]
        return [each["score"] for each in found]

    assert scores(best["score"]) == [best["score"]]
    own = [each["score"] for each in every if each["category_id"] == best["category_id"] and each["score"] >= 0.1]
    assert scores(tmp_path / "scores.json") == own and len(own) < len(every)


@pytest.mark.parametrize("name", ["a.json", "a.xml", "a.csv"])
def test_saved_predictions_replace_earlier_ones_but_not_a_persons_labels(detector, shapes, tmp_path, name):
    image, own = shapes.folder / "images/old-000.png", mmikl.convert(shapes.test, tmp_path / name).path
    before = own.read_bytes()
    with pytest.raises(mmikl.InputError, match="may be your own"):
        mmikl.predict(detector, image, save=own)
    assert own.read_bytes() == before
    own.unlink()
    assert all(mmikl.save_predictions(detector, image, save=own).instances for _ in range(2))


def test_a_threshold_for_keypoints_leaves_the_unsure_ones_unmarked(first, figures, tmp_path):
    image = figures.folder / "images/test-000.png"
    scores = mmikl.predict(first, image)["annotations"][0]["keypoint_scores"]
    least = sorted(scores)[4]
    (found,) = mmikl.predict(first, image, threshold=least, out=tmp_path)["annotations"]
    assert [flag > 0 for flag in found["keypoints"][2::3]] == [score >= least for score in scores]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--format", "cvat"], "--format is that of --save"),
        (["--save", "a.csv", "--format", "excel"], "no --format 'excel'"),
        (["--save", "a.json", "--json", "a.json"], "both name"),
        (["--save", "a.csv", "--threshold", "30"], "from 0 to 1"),
    ],
)
def test_wrong_options_are_refused_and_write_nothing(command, first, figures, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    refused = command("predict", first.path, figures.folder / "images/test-000.png", *words)
    assert refused.status == 2 and message in refused.err and not any(tmp_path.iterdir())
