"""Forklifts now, pallets next month: a stock detector grows twice, the second time from a YOLO folder."""

import json
import re
import shutil
import textwrap

from pages import shell_lines

import mmikl
from mmikl.core.model_dir import Manifest
from mmikl.openmmlab.scope import host_scope

STORY = """
mmikl add frcnn.py forklift.json --weights frcnn.pth --images photos/ --out v2/
mmikl eval v2/ old_val.json --images val/
mmikl eval v2/ old_val.json --images val/ --against frcnn.py --against-weights frcnn.pth
mmikl add v2/ pallet/ --out v3/
"""


def test_the_story(detector, shapes, follow, command, tmp_path):
    coco, folder = json.loads(shapes.new.read_text()), tmp_path / "pallet"
    forklifts = [each for each in coco["annotations"] if each["category_id"] == 1]
    (tmp_path / "forklift.json").write_text(
        json.dumps(coco | dict(annotations=forklifts, categories=[dict(id=1, name="forklift")]))
    )
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "data.yaml").write_text("train: images\nnames: [pallet]\n")
    for image in coco["images"]:
        shutil.copy(shapes.folder / image["file_name"], folder / f"images/{image['id']}.png")
        boxes = (a["bbox"] for a in coco["annotations"] if (a["image_id"], a["category_id"]) == (image["id"], 2))
        rows = ([value / image["width"] for value in (x + w / 2, y + h / 2, w, h)] for x, y, w, h in boxes)
        (folder / f"labels/{image['id']}.txt").write_text("".join(f"0 {' '.join(map(str, row))}\n" for row in rows))
    files = {"frcnn.py": detector.path / "config.py", "frcnn.pth": detector.path / "model.pth"}
    files |= {"photos": shapes.folder, "val": shapes.folder, "old_val.json": shapes.test}
    added, scored, compared, grown = follow(shell_lines(STORY), files, ["--epochs", 1])
    assert re.search("takes forklift for|does not mistake .forklift", added.err) and "confidence after" in added.out
    assert "AP50" in scored.out and "change" in compared.out.lower()
    assert Manifest.read(tmp_path / "v3").labels.steps[1:] == (("forklift",), ("pallet",))

    names, snippet = {}, textwrap.dedent(grown.out.split("in Python:\n")[1].split("\nModel: ")[0])
    with host_scope("mmdet"):
        exec(snippet, names)
    ours = mmikl.predict("v3", snippet.rpartition("inferencer('")[2].partition("'")[0])["annotations"]
    assert ours and [round(each["score"], 4) for each in ours] == [round(s, 4) for s in names["result"]["scores"]]
    assert "agrees with PyTorch" in command("export", "v3", "--onnx", "--image", "pallet/images/1.png").out
