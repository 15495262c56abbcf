"""Whatever else can happen to a run ends in the right model, or in a message that says how to get it."""

import os
import resource
import shutil

import pytest
from stress import same_weights

import mmikl
from mmikl.step.hooks import FiniteLossHook


@pytest.fixture
def add(command, first, edited_legs, tmp_path):
    labels = edited_legs()
    return lambda name, *words: command("add", first.path, labels, "--out", tmp_path / name, "--epochs", 4, *words)


@pytest.fixture
def in_third_epoch(monkeypatch):
    """Has something happen once, in the middle of the next run."""

    def arrange(event):
        def happen(self, runner, *args, **kwargs):
            if runner.iter == 7:
                monkeypatch.undo()
                event()

        monkeypatch.setattr(FiniteLossHook, "after_train_iter", happen)

    return arrange


@pytest.fixture
def stopped(add, in_third_epoch, tmp_path):
    """The work folder of a run that got Ctrl-C."""

    def press():
        raise KeyboardInterrupt

    in_third_epoch(press)
    result = add("new")
    assert result.status == 130 and f"mmikl add --resume {tmp_path / 'new'}" in result.err
    assert "Traceback" not in result.err and not (tmp_path / "new").exists()
    return tmp_path / "new.work"


def cut(path):
    path.write_bytes(path.read_bytes()[:5000])


def blank(path):
    content = path.read_bytes()
    path.write_bytes(content[:50_000] + bytes(50_000) + content[100_000:])


@pytest.mark.parametrize(("damage", "epochs"), [(cut, [2]), (blank, [2]), (cut, [1, 2])])
def test_a_damaged_checkpoint_is_passed_over(stopped, add, tmp_path, damage, epochs):
    for epoch in epochs:
        damage(stopped / f"epoch_{epoch}.pth")
    (stopped / "last_checkpoint").write_text("")
    result = add("new", "--resume")
    assert "epoch_2.pth is damaged" in result.err and ("Going on from epoch_1" in result.err) == (epochs == [2])
    assert add("whole").status == 0 and same_weights(tmp_path / "new", tmp_path / "whole")


def test_a_resume_with_changed_labels_is_refused_and_loses_nothing(stopped, add, tmp_path):
    labels, text = tmp_path / "legs.json", (tmp_path / "legs.json").read_text()
    labels.write_text(text.replace("left_knee", "left_shin").replace("right_knee", "right_shin"))
    assert "other labels, options or old weights" in add("new", "--resume").err
    labels.write_text(text)
    assert "Going on from epoch_2" in add("new", "--resume").err


def test_a_finished_run_resumes_to_itself_and_to_nothing_else(add, command, tmp_path):
    add("new")
    stamp = (tmp_path / "new/model.pth").stat().st_mtime_ns
    for result in (add("new", "--resume"), command("add", "--resume", tmp_path / "new")):
        assert result.status == 0 and "already finished" in result.err
    assert "--overwrite" in add("new", "--resume", "--seed", 1).err
    assert (tmp_path / "new/model.pth").stat().st_mtime_ns == stamp


def test_a_second_run_for_one_out_is_refused_and_the_first_goes_on(add, in_third_epoch, first, figures, tmp_path):
    def start_another():
        with pytest.raises(mmikl.InputError, match="Another run is training"):
            mmikl.add(first, figures.legs, tmp_path / "new", epochs=1)
        spared.append((tmp_path / "new.work/epoch_2.pth").exists())

    spared = []
    in_third_epoch(start_another)
    assert add("new").status == 0 and spared == [True]


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(add, in_third_epoch, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    in_third_epoch(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1])))
    try:
        result = add("new")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1 and "There is no room in" in result.err and "Traceback" not in result.err
    assert "Going on from epoch_2" in add("new", "--resume").err
    assert add("whole").status == 0 and same_weights(tmp_path / "new", tmp_path / "whole")


@pytest.mark.parametrize("workers", [0, 1])
def test_an_image_that_is_spoilt_during_the_run_is_named(workers, add, in_third_epoch, tmp_path):
    in_third_epoch(lambda: [path.write_bytes(b"spoilt") for path in (tmp_path / "images").iterdir()])
    changes = "train_dataloader.dataset.pipeline.0.megabytes=0", f"train_dataloader.num_workers={workers}"
    result = add("new", "--method", "finetune", "--cfg-options", *changes)  # only its loader reads images
    assert result.status == 2 and ".png can no longer be read" in result.err and "Traceback" not in result.err


@pytest.mark.parametrize("name", ["thesis.tex", ".git"])
def test_overwrite_spares_a_model_directory_that_holds_other_files(add, first, tmp_path, name):
    (shutil.copytree(first.path, tmp_path / "new") / name).touch()
    result = add("new", "--overwrite")
    assert result.status == 2 and f"'{name}' beside a model" in result.err


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_that_would_run_code_is_never_resumed_from(stopped, add, tmp_path):
    import torch

    from mmikl.api.scripts import train_config
    from mmikl.core.checkpoint import read_checkpoint

    torch.save(dict(optimizer=Payload(tmp_path / "ran")), stopped / "epoch_2.pth")
    with pytest.raises(mmikl.InputError, match="would run"):
        train_config(stopped / "step.py", {}, tmp_path / "plain", stopped / "epoch_2.pth", False, False, False, "none")
    earlier = read_checkpoint(stopped / "epoch_1.pth")
    earlier["meta"]["config"] = f"open({str(tmp_path / 'ran')!r}, 'w').close()"  # MMEngine runs this text
    torch.save(earlier, stopped / "epoch_1.pth")
    assert "Going on from epoch_1" in add("new", "--resume").err
    assert not (tmp_path / "ran").exists()
