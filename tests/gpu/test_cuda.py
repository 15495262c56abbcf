"""Steps on a GPU. CUDA's sums come in no fixed order, so these compare scores where the other tests compare bits."""

import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes
from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures
from mmikl.step.hooks import FiniteLossHook, bare_model

pytestmark = pytest.mark.gpu

DEVICE = "cuda"
AGENT = dict(epochs=2, batch_size=16, hold_out=0, cfg_options={"train_dataloader.dataset.length": 160})


@pytest.fixture
def watched(monkeypatch):
    """For each iteration: its number, the weights' device, and the type of the first convolution's output."""
    seen, kinds, real = [], [], FiniteLossHook.after_train_iter

    def before(self, runner):
        layer = next(each for each in bare_model(runner).modules() if isinstance(each, torch.nn.Conv2d))
        layer.register_forward_hook(lambda _, __, output: kinds.append(output.dtype))

    def after(self, runner, *arguments, **options):
        seen.append((runner.iter, next(runner.model.parameters()).device.type, kinds[-1]))
        real(self, runner, *arguments, **options)

    monkeypatch.setattr(FiniteLossHook, "before_train", before)
    monkeypatch.setattr(FiniteLossHook, "after_train_iter", after)
    return seen


@pytest.fixture
def lessons(first, detector, tmp_path):
    """By task: the old model, the new labels and options with which a CPU learns them."""
    legs = write_figures(tmp_path / "legs.json", 64, LEGS, seed=3)
    body = write_figures(tmp_path / "body.json", 30, UPPER_BODY + LEGS, seed=2)
    new = write_shapes(tmp_path / "new.json", 48, NEW_SHAPES, seed=3)
    every = write_shapes(tmp_path / "every.json", 30, OLD_SHAPES + NEW_SHAPES, seed=2)
    return dict(
        pose=(first, legs, dict(val=body, measure="PCK@0.1", epochs=8, batch_size=8, lr=5e-3, device=DEVICE)),
        det=(detector, new, dict(val=every, epochs=8, batch_size=2, lr=2e-3, device=DEVICE)),
    )


def assert_learned_and_kept(model):
    record, labels = model.manifest.history[-1], model.manifest.labels
    assert record.scores.mean(labels.old) > record.earlier.mean(labels.old) - 10
    assert record.scores.mean(labels.new) > 50


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize(
    ("task", "method"), [("pose", "keep"), ("pose", "kamp"), ("pose", "lock"), ("det", "keep"), ("det", "gda")]
)
def test_a_step_learns_the_new_labels_and_keeps_the_old(task, method, amp, lessons, watched, tmp_path):
    old, labels, options = lessons[task]
    assert_learned_and_kept(mmikl.add(old, labels, tmp_path / "model", method=method, amp=amp, **options))
    assert {(device, kind) for _, device, kind in watched} == {(DEVICE, torch.float16 if amp else torch.float32)}


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("task", ["pose", "det"])
def test_a_resumed_step_goes_on_where_it_stopped(task, amp, lessons, watched, tmp_path, monkeypatch):
    def interrupt(self, runner):
        if runner.epoch == 2:
            raise KeyboardInterrupt

    old, labels, options = lessons[task]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FiniteLossHook, "before_train_epoch", interrupt)
        mmikl.add(old, labels, tmp_path / "model", amp=amp, **options)
    stopped_at = len(watched)
    assert_learned_and_kept(mmikl.resume(tmp_path / "model"))
    assert 0 < stopped_at < len(watched)
    assert [each[:2] for each in watched] == [(number, DEVICE) for number in range(len(watched))]


@pytest.mark.parametrize("task", ["pose", "det"])
def test_the_result_opens_on_a_cpu_scores_the_same_there_and_exports(task, lessons, tmp_path):
    old, labels, options = lessons[task]
    model = mmikl.add(old, labels, tmp_path / "model", **options)
    stored = torch.load(model.path / "model.pth", weights_only=True)["state_dict"]  # onto the devices it names
    assert {tensor.device.type for tensor in stored.values()} == {"cpu"}
    on_a_cpu = mmikl.evaluate(model, options["val"], measure=options.get("measure"), device="cpu").scores
    assert on_a_cpu.mean() == pytest.approx(model.manifest.history[-1].scores.mean(), abs=2)
    assert mmikl.export(model).path.is_file()  # which refuses a file whose outputs are not PyTorch's


def test_an_agent_trains_grows_and_predicts(figures, watched, tmp_path):
    one = mmikl.train(figures.upper, tmp_path / "one", method="cgcrl", input_size=64, device=DEVICE, **AGENT)
    two = mmikl.add(one, figures.legs, tmp_path / "two", device=DEVICE, **AGENT)
    assert {device for _, device, _ in watched} == {DEVICE}
    before, after = (read_checkpoint(model.path / "model.pth")["state_dict"] for model in (one, two))
    assert torch.equal(after["library.patches"][: len(UPPER_BODY)], before["library.patches"])
    assert not any(torch.equal(after[key], before[key]) for key in before if key.startswith("network.head."))
    (found,) = mmikl.predict(two, figures.folder / "images/test-000.png", device=DEVICE)["annotations"]
    places = np.reshape(found["keypoints"], (-1, 3))[:, :2]
    assert len(places) == len(UPPER_BODY + LEGS) and np.isfinite(places).all()
