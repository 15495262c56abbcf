"""Feet on a body model: CVAT labels with no boxes, two people in each frame, a detector, a video and ONNX."""

import json
import textwrap
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from pages import shell_lines

import mmikl
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.formats.coco import to_coco
from mmikl.openmmlab.scope import host_scope

STORY = """
mmikl check body17.py feet.xml --weights body17.pth --images frames/ --detector people/ --out samples/
mmikl add body17.py feet.xml --weights body17.pth --images frames/ --detector people/ --out body23/
mmikl predict body23/ run.mp4 --detector people/ --out seen/
mmikl export body23/ --onnx
"""
SIDE = 192
FEET = ("left_foot", "right_foot")


@pytest.fixture(scope="module")
def scene(first, tmp_path_factory):
    """Frames with a figure in the top and in the bottom half, and each form of their labels."""
    from mmikl.formats.reading import read_labels
    from mmikl.pose.figures import write_figures

    folder, rng = tmp_path_factory.mktemp("feet"), np.random.default_rng(0)
    tiles = read_labels(write_figures(folder / "tiles/tiles.json", 48, FEET, seed=3)).images
    (folder / "frames").mkdir()
    video, frames = cv2.VideoWriter(str(folder / "run.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 12, (400, 400)), []
    for index in range(24):
        canvas, people, name = np.full((400, 400, 3), 225, np.uint8), [], f"frame_{index:06}.png"
        for tile, top in zip(tiles[2 * index :], (4, 204), strict=False):
            left = int(rng.integers(0, 400 - SIDE))
            canvas[top : top + SIDE, left : left + SIDE] = cv2.imread(str(folder / "tiles" / tile.name))
            points = {name: Point(p.x + left, p.y + top) for name, p in tile.instances[0].points.items()}
            people.append(Instance("person", Box(left, top, SIDE, SIDE), points))
        cv2.imwrite(str(folder / "frames" / name), canvas)
        frames.append(ImageRecord(name, folder / name, (400, 400), instances=tuple(people)))
        if index < 3:
            video.write(canvas)
    video.release()
    (folder / "people.json").write_text(json.dumps(to_coco(Labels("", tuple(frames), ("person",)))))
    coco = to_coco(Labels("", tuple(frames[:10]), ("person",), FEET))

    def element(person):
        points = (
            f'<points label="{n}" outside="0" occluded="0" points="{p.x},{p.y}"/>' for n, p in person.points.items()
        )
        return f'<skeleton label="person">{"".join(points)}</skeleton>'

    images = (
        f'<image name="{i.name}" width="400" height="400">{"".join(map(element, i.instances))}</image>'
        for i in frames[:10]
    )
    (folder / "feet.xml").write_text(f"<annotations><version>1.1</version>{''.join(images)}</annotations>")
    options = dict(images=folder / "frames", hold_out=0, device="cpu", precision="float32")
    mmikl.train(folder / "people.json", folder / "people", arch="tiny", epochs=12, lr=2e-3, **options)
    body = [first.path / "config.py", "--weights", first.path / "model.pth", "--images", folder / "frames"]
    return SimpleNamespace(
        folder=folder, body=body, coco=coco, frames=frames, detector=["--detector", folder / "people"]
    )


def with_boxes(scene, tmp_path, margin):
    """The feet as a COCO file whose boxes lie ``margin`` pixels round them."""
    coco = json.loads(json.dumps(scene.coco))
    for annotation in coco["annotations"]:
        places = np.reshape(annotation["keypoints"], (-1, 3))[:, :2]
        annotation["bbox"] = [*(places.min(0) - margin), *(np.ptp(places, axis=0) + 2 * margin)]
    (tmp_path / "feet.json").write_text(json.dumps(coco))
    return tmp_path / "feet.json"


def test_the_story(scene, follow, command, tmp_path):
    files = {name: scene.folder / name for name in ("feet.xml", "frames", "people", "run.mp4")}
    files |= {"body17.py": scene.body[0], "body17.pth": scene.body[2]}
    checked, added, *_ = follow(shell_lines(STORY), files, ["--epochs", 2])
    assert "7 kept, 2 new" in checked.out and "left_foot:right_foot" in checked.out
    assert (tmp_path / "samples/samples.png").stat().st_size > 10_000

    assert "agreement with the previous model, not accuracy" in added.out
    trained = json.loads((tmp_path / "body23.work/train.json").read_text())["annotations"]
    assert len(trained) >= 16
    for annotation in trained:  # the box of the person whose feet these are
        (_, top, _, height), foot = annotation["bbox"], annotation["keypoints"][1]
        assert height > 120 and top + 0.6 * height < foot < top + 1.1 * height

    assert command("predict", "body23", "run.mp4", *scene.detector, "--json", "run.json").status == 0
    found = json.loads((tmp_path / "run.json").read_text())
    assert len(found["images"]) == 3 and len(found["annotations"]) >= 6
    drawn = cv2.VideoCapture("seen/run.mp4")
    assert (sum(iter(drawn.grab, False)), drawn.get(cv2.CAP_PROP_FPS)) == (3, 12)
    assert command("predict", "body23", "run.mp4", "--out", ".").status == 2
    assert (tmp_path / "body23/model.onnx").is_file()

    names = {}
    with host_scope("mmpose"):
        exec(textwrap.dedent(added.out.split("in Python:\n")[1].split("\nModel: ")[0]), names)
    assert [len(person["keypoints"]) for person in names["result"]] == [9, 9]


def test_a_box_that_hugs_the_feet_counts_as_missing(scene, command, tmp_path):
    refused = command("add", *scene.body, with_boxes(scene, tmp_path, margin=0), "--out", tmp_path / "new")
    assert refused.status == 2
    assert "20 boxes only hug the new points" in refused.err and "--detector" in refused.err


def test_crops_in_which_the_old_model_finds_nothing_stop_the_run(scene, command, tmp_path):
    coco = json.loads(with_boxes(scene, tmp_path, margin=0).read_text())
    for annotation in coco["annotations"]:
        annotation["bbox"] = [annotation["keypoints"][0] - 6, annotation["keypoints"][1] + 2, 12, 12]
    (tmp_path / "feet.json").write_text(json.dumps(coco))
    words = ["add", *scene.body, tmp_path / "feet.json", "--out", tmp_path / "new", "--epochs", 1, "--method", "ksd"]
    refused = command(*words)
    assert refused.status == 2 and "finds nothing" in refused.err and "--detector" in refused.err
    assert not (tmp_path / "new").exists()
    assert command(*words, "--trust-boxes").status == 0


def test_an_instance_in_no_detected_box_is_reported(scene, tmp_path):
    coco = json.loads(with_boxes(scene, tmp_path, margin=0).read_text())
    left = 395 if scene.frames[0].instances[0].box.x < 104 else 5
    coco["annotations"].append(coco["annotations"][0] | dict(id=99, keypoints=[left, 5, 2, left, 9, 2]))
    (tmp_path / "feet.json").write_text(json.dumps(coco))
    options = dict(weights=scene.body[2], images=scene.body[4], detector=scene.detector[1])
    notes = mmikl.check(tmp_path / "feet.json", scene.body[0], **options).notes
    assert any("match no detected box" in line and "annotation 99" in line for line in notes)
