"""The baselines in real steps."""

import math

import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.methods import Context
from mmikl.pose.adapters.base import instance_labels
from mmikl.pose.methods.sfd import local_pod

OLD = 7
LEGS = ["left_knee", "right_knee", "left_foot", "right_foot"]
QUICK = dict(epochs=2, batch_size=6, hold_out=0, device="cpu", precision="float32", batch_norm="update")


def weights(model):
    return read_checkpoint(model.path / "model.pth")["state_dict"]


def drift(old, new):
    before, after = weights(old), weights(new)
    keys = (key for key in before if key.startswith("backbone") and key.endswith("weight"))
    return sum((before[key] - after[key]).square().sum().item() for key in keys)


def moved(step):
    """A batch and both models' outputs, with a student that differs from its teacher."""
    torch.manual_seed(0)
    for parameter in step.model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    batch = next(step.batches())
    return batch, step.model.eval().student_pass(batch).head, step.teacher_outputs(batch).head


def test_mse_is_the_squared_error_to_the_old_maps(started):
    with started(methods=[dict(type="MSE", alpha=3)]) as step:
        batch, student, teacher = moved(step)
        expected = 3 * OLD * (student[:, :OLD] - teacher).square().mean().item()
        assert step.losses(batch)["loss_mse"].item() == pytest.approx(expected, rel=1e-4)


def test_cpr_rewards_entropy_across_all_keypoints(started):
    with started(methods=[dict(type="CPR", beta=2)]) as step:
        batch, student, _ = moved(step)
        entropy = torch.distributions.Categorical(logits=student.movedim(1, -1)).entropy().mean().item()
        assert step.losses(batch)["loss_cpr"].item() == pytest.approx(2 * (math.log(11) - entropy), rel=1e-2)


def test_sfd_averages_the_stages_and_the_old_maps(started):
    with started(methods=[dict(type="SFD", alpha=1)]) as step:
        batch, student, teacher = moved(step)
        loss = step.losses(batch)["loss_sfd"].item()
        step.model.backbone.out_indices = step.teacher.backbone.out_indices = (0, 1, 2)
        pairs = [*zip(step.model.backbone(batch.inputs), step.teacher.backbone(batch.inputs), strict=True)]
    distances = [
        torch.pairwise_distance(*map(local_pod, pair)).mean() for pair in (*pairs, (student[:, :OLD], teacher))
    ]
    assert loss == pytest.approx(sum(distances).item() / 4 * math.sqrt(11 / 4 * 64 / 16) / 16**2, rel=1e-3)


def test_gbd_with_equally_hard_pairs_weighs_by_the_share_of_old_keypoints(started):
    with started(methods=[dict(type="GBD", alpha=1)]) as step:
        batch = next(step.batches())
        student, teacher = step.model.student_pass(batch), step.teacher_outputs(batch)
        student.head = torch.cat([teacher.head + 0.1, step.model.adapter.targets(batch)[0][:, OLD:] + 0.2], 1)
        losses = step.methods[0].losses(Context(step, batch, student, lambda: teacher, {}))
    labelled = instance_labels(batch).sum().item() / len(batch.samples)
    expected = dict(
        loss_kpt=4 / 11 * labelled * 0.04, loss_gbd=7 / 11 * 7 * 0.01, loss_gbd_mean=0.5 * 7 / 11 * 7 * 0.01
    )
    assert {key: value.item() for key, value in losses.items()} == pytest.approx(expected, rel=1e-3)


def test_confident_old_points_become_labels_and_the_batch_is_left_alone(started):
    with started(methods=[dict(type="PseudoKeypoints", threshold=0.5, weight=2)]) as step:
        batch = next(step.batches())
        teacher, truth = step.teacher_outputs(batch), step.model.adapter.targets(batch)
        teacher.head = torch.cat([0.9 * truth[0][:, [7]], 0.4 * truth[0][:, [8] * 6]], 1)
        heatmaps, given = step.model.adapter.targets(step.methods[0].targets(batch, lambda: teacher))
    assert given[:, 0].tolist() == (2 * truth[1][:, 7]).tolist() and not given[:, 1:OLD].any()
    assert (heatmaps[:, 0] - truth[0][:, 7]).abs().max() < 0.15 and heatmaps[:, 0].max() > 0.92
    assert torch.equal(heatmaps[:, OLD:], truth[0][:, OLD:]) and not instance_labels(batch)[:, :OLD].any()


def test_afecs_second_network_learns_the_new_labels_and_leaves_the_student(started):
    with started(methods=[dict(type="AFEC", samples=4)], epochs=4) as step:
        anchors, batch = step.methods[0].anchors, next(step.batches())
        assert torch.allclose(
            step.model.eval().student_pass(batch).head[:, :OLD], step.teacher_outputs(batch).head, atol=1e-5
        )
        assert torch.cat([each.flatten() for each in step.methods[0].fisher.values()]).mean() == pytest.approx(
            1, rel=1e-3
        )
        assert anchors.keys() == {name for name, _ in step.model.named_parameters() if "final_layer" not in name}
        assert all(not torch.equal(value, step.model.get_parameter(name)) for name, value in anchors.items())


@pytest.fixture(scope="module")
def watched(figures, tmp_path_factory):
    method, out = [dict(type=name) for name in ("EWC", "MAS", "RW")], tmp_path_factory.mktemp("watched") / "first"
    return mmikl.train(figures.legs, out, arch="tiny", input_size=64, ignore=LEGS[2:], method=method, **QUICK)


@pytest.fixture(scope="module")
def unprotected(watched, figures):
    return mmikl.add(
        watched, figures.legs, watched.path.with_name("tuned"), ignore=LEGS[:2], method="finetune", **QUICK
    )


@pytest.mark.parametrize("name", ["EWC", "MAS", "RW"])
def test_state_from_the_first_step_holds_the_weights(name, watched, unprotected, figures, tmp_path, capsys):
    options = dict(ignore=LEGS[:2], method=name.lower(), method_options={f"{name}.weight": 1e6}, **QUICK)
    grown = mmikl.add(watched, figures.legs, tmp_path / "new", **options)
    assert "did not watch" not in capsys.readouterr().err
    assert drift(watched, grown) < 0.7 * drift(watched, unprotected)
    state = read_checkpoint(grown.path / "method_state.pth")[name]
    assert (state["steps_watched"], len(state["importance"]["head.final_layer.weight"])) == (2, 4)


def test_rw_refuses_a_model_whose_last_step_it_did_not_watch(first, unprotected, figures, tmp_path):
    for model, labels in ((first, figures.legs), (unprotected, figures.upper)):
        with pytest.raises(mmikl.InputError, match="did not watch"):
            mmikl.add(model, labels, tmp_path / "new", method="rw", trust_boxes=True, **QUICK)
        assert not (tmp_path / "new").exists()


def test_a_resumed_run_keeps_every_methods_state(watched, figures, tmp_path, monkeypatch):
    def interrupt(self, runner, *args, **kwargs):
        if runner.iter == 2:
            raise KeyboardInterrupt

    method = [dict(type=name) for name in ("RW", "EWC", "AFEC", "WF")]
    unbroken = mmikl.add(watched, figures.legs, tmp_path / "a", ignore=LEGS[:2], method=method, **QUICK)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mmikl.step.hooks.FiniteLossHook.after_train_iter", interrupt)
        mmikl.add(watched, figures.legs, tmp_path / "b", ignore=LEGS[:2], method=method, **QUICK)
    resumed = mmikl.resume(tmp_path / "b")
    torch.testing.assert_close(weights(resumed), weights(unbroken), rtol=0, atol=0)
    states = [read_checkpoint(each.path / "method_state.pth")["RW"]["importance"] for each in (resumed, unbroken)]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_the_methods_that_only_look_at_parameters_serve_detection(detector, shapes, tmp_path, capsys):
    def add(name, method):
        return mmikl.add(detector, shapes.new, tmp_path / name, method=method, **QUICK | dict(batch_size=2))

    free = drift(detector, add("free", "finetune"))
    for name, more in dict(EWC=[dict(type="AFEC", expansion_weight=0)], MAS=[]).items():
        assert drift(detector, add(name, [dict(type=name, weight=1e4), *more])) < 0.7 * free
        assert f"{name} did not watch" in capsys.readouterr().err
    assert drift(detector, add("fused", [dict(type="WF")])) == pytest.approx(free / 2, rel=1e-3)


@pytest.mark.slow
def test_two_processes_stay_identical(two_processes, watched, figures):
    step = dict(model=watched.path, labels=figures.legs, ignore=LEGS[:2], **QUICK | dict(batch_size=3))
    two_processes(step, ["RW", "EWC", "MAS", "AFEC", "WF"])
