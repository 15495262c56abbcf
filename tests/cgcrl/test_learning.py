"""Agents that really learn, on drawn marks."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

import mmikl
from mmikl.api import scripts as configs
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import config_text, read_config, with_overrides
from mmikl.core.model_dir import work_dir
from mmikl.methods import Method
from mmikl.registry import METHODS
from mmikl.step.hooks import FiniteLossHook

pytestmark = pytest.mark.slow

#: The brightness of each mark's left and right half.
MARKS = dict(disc=(250, 250), hole=(10, 10), split=(250, 10))
SMALL = dict(
    default_scope="mmikl",
    working_side=64,
    model=dict(
        type="mmikl.LandmarkAgent",
        environment=dict(strides=(6, 2), moves=(4, 1), crop=16, history=1, budget=40),
        network=dict(width=8, features=64),
        library=dict(prompts=3),
    ),
)
LEARNING = dict(epochs=4, lr=4e-3, hold_out=0, device="cpu")
BRIEF = dict(epochs=2, batch_size=16, hold_out=0, device="cpu", cfg_options={"train_dataloader.dataset.length": 160})


def write_marks(path, count, labelled, seed, drawn=tuple(MARKS)):
    """Each mark lies anywhere, so only its looks tell where."""
    rng, rows = np.random.default_rng(seed), ["image,name,x,y"]
    for index in range(count):
        image, places = rng.integers(110, 130, (64, 64), dtype=np.uint8), rng.integers(10, 54, (3, 2))
        while min(np.linalg.norm(places - np.roll(places, 1, 0), axis=1)) < 20:
            places = rng.integers(10, 54, (3, 2))
        for name, (x, y) in zip(MARKS, places.tolist(), strict=True):
            if name in drawn:
                for side, value in zip((90, 270), MARKS[name], strict=True):
                    cv2.ellipse(image, (x, y), (7, 7), side, 0, 180, value, -1)
            rows += [f"{path.stem}-{index}.png,{name},{x},{y}"] * (name in labelled)
        cv2.imwrite(str(path.with_name(f"{path.stem}-{index}.png")), image)
    path.write_text("\n".join(rows))
    return path


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    (folder / "lacking").mkdir()
    return SimpleNamespace(
        folder=folder,
        old=write_marks(folder / "old.csv", 150, ["disc", "hole"], 0),
        new=write_marks(folder / "new.csv", 100, ["split"], 1),
        test=write_marks(folder / "test.csv", 40, MARKS, 2),
        lacking=write_marks(folder / "lacking/disc.csv", 10, ["disc"], 3, drawn=["disc"]),
    )


@pytest.fixture(scope="module")
def agent(marks):
    return mmikl.train(marks.old, marks.folder / "first", arch=SMALL, **LEARNING | dict(epochs=6))


def hits(model, marks):
    """For each mark, the percentage that is found within 3 pixels."""
    return mmikl.evaluate(model, marks.test, measure="PCK@0.05").scores.main


def weights(model):
    return read_checkpoint(model.path / "model.pth")["state_dict"]


def test_an_agent_finds_the_mark_that_its_prompt_shows(agent, marks, tmp_path):
    assert min(hits(agent, marks).values()) >= 75
    state = weights(agent)
    state |= {key: state[key].flip(0) for key in ("library.patches", "library.places")}
    (tmp_path / "swapped").mkdir()
    for name in ("config.py", "mmikl.json"):
        (tmp_path / "swapped" / name).write_bytes((agent.path / name).read_bytes())
    torch.save(dict(state_dict=state), tmp_path / "swapped/model.pth")
    crossed = mmikl.evaluate(
        tmp_path / "swapped", marks.test, rename=dict(disc="hole", hole="disc"), measure="PCK@0.05"
    )
    assert min(crossed.scores.main.values()) >= 75


def test_a_mark_that_is_not_there_scores_low(agent, marks):
    scores = np.array([a["keypoint_scores"] for a in mmikl.predict(agent, marks.lacking.parent)["annotations"]])
    assert np.median(scores[:, 0]) > 0.3 and np.median(scores[:, 1]) < 0.1


def test_cmrm_keeps_the_old_marks_which_plain_training_loses(agent, marks, tmp_path):
    kept = mmikl.add(agent, marks.new, tmp_path / "kept", val=marks.test, **LEARNING | dict(epochs=6))
    lost = mmikl.add(agent, marks.new, tmp_path / "lost", method="finetune", **LEARNING | dict(epochs=2))
    found = hits(kept, marks)
    # Q-learning follows its own moves, so another processor's rounding gives another agent. Its share of 40 images
    # then has a standard error of 8 points.
    assert kept.manifest.history[-1].method == "cgcrl" and min(found["disc"], found["hole"]) >= 50
    assert found["split"] >= 15  # so small a network finds about half of these, and a guess finds 2%
    assert hits(lost, marks)["hole"] <= 30
    before, after = weights(agent), weights(kept)
    assert torch.equal(after["library.patches"][:2], before["library.patches"])
    assert all(after[key].shape == before[key].shape for key in before if key.startswith("network."))

    tested = configs.test_config(work_dir(kept.path) / "step.py", kept.path, {}, tmp_path / "test", "none")[1]
    assert tested["landmarks/MRE (px)"] == pytest.approx(kept.manifest.history[-1].scores.mean(measure="MRE (px)"))


@pytest.mark.parametrize("method", ["cgcrl-episodes", "cgcrl-paste", "cgcrl-labels"])
def test_each_reading_of_cmrm_gives_the_old_marks_episodes_and_resumes_exactly(
    method, agent, marks, tmp_path, monkeypatch
):
    whole, seen = mmikl.add(agent, marks.new, tmp_path / "whole", method=method, **BRIEF), set()

    def interrupt(self, runner, *arguments, **options):
        seen.update(runner.model.agents.landmark.tolist())
        if runner.iter == 14:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FiniteLossHook, "after_train_iter", interrupt)
        mmikl.add(agent, marks.new, tmp_path / "broken", method=method, **BRIEF)
    resumed = weights(mmikl.resume(tmp_path / "broken"))
    assert seen == {0, 1, 2} and all(torch.equal(resumed[key], tensor) for key, tensor in weights(whole).items())


def test_the_commands_start_an_agent_and_draw_its_paths(marks, command, tmp_path):
    brief = ["--epochs", 1, "--cfg-options", "train_dataloader.dataset.length=256", "model.double=True"]
    done = command("train", marks.test, "--method", "cgcrl", "--input-size", 96, "--out", tmp_path / "m", *brief)
    assert done.status == 0 and "patches of its training images" in done.err and "mmikl.predict(" in done.out
    assert read_config(tmp_path / "m/config.py")["model"]["zoom"] == 1.5
    (tmp_path / "moved.csv").write_text("image,name,x,y\ndeep.png,disc,20,30")
    cv2.imwrite(str(tmp_path / "deep.png"), np.random.default_rng(0).integers(0, 4000, (64, 64), dtype=np.uint16))
    refined = mmikl.add(tmp_path / "m", tmp_path / "moved.csv", tmp_path / "n", refine=["disc"], **BRIEF)
    assert weights(refined)["library.places"][0, 0, :2].tolist() == [20.5 * 1.5, 30.5 * 1.5]
    assert read_config(work_dir(refined.path) / "step.py")["model"]["double"] is True
    assert command("check", tmp_path / "m", marks.new, "--refine", "split").status == 0
    assert command("export", tmp_path / "m", "--onnx").status == 2


def test_paths_are_drawn_on_request(agent, marks, command, tmp_path):
    image, coloured = marks.folder / "test-0.png", []
    for flags in ([], ["--paths"]):
        assert command("predict", agent.path, image, "--out", tmp_path, *flags).status == 0
        coloured.append((np.ptp(cv2.imread(str(tmp_path / image.name)), axis=2) > 50).sum())
    assert 0 < coloured[0] < coloured[1]


def test_an_image_of_another_spacing_is_scaled_and_a_box_is_walked_alone(marks, tmp_path, agent):
    model = mmikl.add(agent, marks.new, tmp_path / "m", **BRIEF).path
    (model / "config.py").write_text(
        config_text(with_overrides(read_config(model / "config.py"), {"model.spacing": 1}))
    )
    large = cv2.resize(cv2.imread(str(marks.folder / "test-0.png")), None, fx=3, fy=3)
    cv2.imwrite(str(tmp_path / "large.png"), np.pad(large, ((0, 0), (100, 0), (0, 0))))
    images, box = [dict(id=1, file_name="large.png", pixel_spacing=1 / 3)], dict(bbox=[100, 0, 192, 192])
    coco = dict(images=images, annotations=[box | dict(image_id=1, category_id=1)], categories=[dict(id=1, name="x")])
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    small, found = (
        mmikl.predict(model, path, boxes=boxes)["annotations"][0]["keypoints"][:2]
        for path, boxes in ((marks.folder / "test-0.png", None), (tmp_path / "large.png", tmp_path / "boxes.json"))
    )
    assert found == pytest.approx([3 * small[0] + 101, 3 * small[1] + 1], abs=4)
    cv2.imwrite(str(tmp_path / "large.png"), large)
    found = mmikl.predict(model, tmp_path / "large.png", spacing=1 / 3)["annotations"][0]["keypoints"][:2]
    assert found == pytest.approx([3 * small[0] + 1, 3 * small[1] + 1], abs=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(method="kamp"), "For landmarks there are: cgcrl"),
        (dict(method="EWC"), "cannot protect a landmark agent"),
        (dict(cfg_options={"model.environment.strides": (4, 1)}), "has fixed the agent's 'environment'"),
        (dict(cfg_options={"model.library.prompts": 2}), "has fixed the agent's 'library'"),
        (dict(input_size=128), "keeps its own"),
        (dict(unlabelled="lacking"), "No labeller can mark"),
    ],
)
def test_what_an_agent_cannot_do_is_refused(options, message, agent, marks, tmp_path, monkeypatch):
    monkeypatch.chdir(marks.folder)
    with pytest.raises(mmikl.InputError, match=message):
        mmikl.add(agent, marks.new, tmp_path / "new", **BRIEF | options)


def test_a_method_whose_losses_an_agent_would_never_ask_for_is_refused(agent, marks, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS.module_dict, "Own", type("Own", (Method,), dict(losses=lambda self, context: {})))
    with pytest.raises(mmikl.InputError, match="'Own' cannot protect"):
        mmikl.add(agent, marks.new, tmp_path / "new", method="Own", **BRIEF)


def test_two_processes_stay_identical(agent, marks, two_processes, tmp_path):
    two_processes(dict(model=str(agent.path), labels=str(marks.new)) | BRIEF, ["SelfLabels", "PatchEpisodes"])
    assert mmikl.info(tmp_path / "new")["task"] == "cgcrl"


@pytest.mark.parametrize("protocol", ["partial-labels", "partial-images"])
def test_the_hand_protocols_run_on_stand_in_files(protocol, root, tmp_path):
    rng, rows = np.random.default_rng(0), ["image,landmark,x,y"]
    (tmp_path / "images").mkdir()
    for index in range(15):
        cv2.imwrite(str(tmp_path / f"images/{index}.png"), rng.integers(0, 255, (90, 70), dtype=np.uint8))
        rows += [f"{index}.png,{k + 1},{rng.integers(25, 45)},{rng.integers(30, 60)}" for k in range(17)]
    (tmp_path / "landmarks.csv").write_text("\n".join(rows))
    changes = {"protocol.root": tmp_path, "step.epochs": 1, "train_dataloader.dataset.length": 256}
    changes |= {"model.library.prompts": 1, "model.environment.budget": 5}
    path = root / f"configs/cgcrl/cgcrl_{protocol}_hands.py"
    (table,) = configs.train_config(path, changes, tmp_path / "run", False, False, False, False, "none")
    assert len(table.rows) == 3 and table.rows[2][-2] != "-"
    boxes = [a["bbox"] for a in json.loads((tmp_path / "run/cgcrl/step2.work/train.json").read_text())["annotations"]]
    assert all(box[2] <= 49 if protocol == "partial-images" else box[2] == 70 for box in boxes)
