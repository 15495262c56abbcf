"""`check` reads its options as `add` does, and refuses what `add` would."""

import shutil

import pytest

import mmikl
from mmikl.protocols.protocol import Protocol


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method", "rw"], "did not watch it"),
        (["--method", "kamp", "--method-options", "KANet.template=chest"], "has no position for"),
        (["--method", "kamp", "--method-options", "KANet.association=[[a,b,c]]"], "None of KANet's triples"),
        (["--method", "kamp", "--method-options", "KANet.stage_one_target=labels"], "needs old labels"),
        (["--labeller", "cc2d", "--labeller-options", "cc2d.epochs=1", "cc2d.size=2"], "options of cc2d are wrong"),
    ],
)
def test_what_would_stop_a_step_later_stops_its_plan(words, message, first, figures, command):
    more = ["--unlabelled", figures.folder] * ("--labeller" in words)
    result = command("check", first.path, figures.legs, *more, *words)
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(method="gda", method_options={"Projection.modules": "roi"}), "which the model does not have"),
        (dict(method="gda", cfg_options={"model.backbone.with_cp": True}), "with_cp=True does not allow"),
        (dict(cfg_options={"model.backbone.depht": 18}), "cannot be built"),
        (dict(method="gda", cfg_options={"optim_wrapper.clip_grad": dict(type="value", clip_value=1)}), "by value"),
        (dict(cfg_options={"optim_wrapper.optimizer.momentum": 0.9}), "optimiser or schedule cannot be built"),
        (dict(optimizer=dict(type="Adamm")), "optimiser or schedule cannot be built"),
    ],
)
def test_what_the_network_refuses_is_reported(options, message, shapes, root):
    model = root / "tests/promises/format-1/det"
    assert message in mmikl.check(shapes.new, model, rename=dict(cross="x", ring="o"), **options).refusal


def test_a_method_that_no_agent_can_use_is_reported(edited_legs, root):
    labels = edited_legs(lambda coco: coco["categories"][0].update(keypoints=list("abcd")))
    refusal = mmikl.check(labels, root / "tests/promises/format-1/cgcrl", method="EWC").refusal
    assert "cannot protect a landmark agent" in refusal


def test_epochs_that_the_config_sets_are_the_ones_stated(first, figures):
    notes = mmikl.check(figures.legs, first, cfg_options={"train_cfg.max_epochs": 3}).notes
    assert any("; 3 epochs in" in line for line in notes)


@pytest.mark.parametrize("words", [["add", "--overwrite"], ["add", "--weights", "a.pth"], ["train", "--arch", "tiny"]])
def test_a_bare_resume_passes_over_no_flag(words, first, command):
    assert "takes no other options" in command(*words, "--resume", first.path).err


def test_boxes_for_one_image_do_not_open_the_others(first, edited_legs, tmp_path):
    boxes = edited_legs()
    shutil.copy(boxes, tmp_path / "images/legs-001.png")
    assert len(mmikl.predict(first, tmp_path / "images/legs-000.png", boxes=boxes)["annotations"]) == 1


@pytest.mark.parametrize("wrong", [dict(steps=2), dict(steps=[0.5, 0.5]), dict(train=1), dict(name=1), dict(root=[])])
def test_a_protocols_key_of_another_type_is_named(wrong):
    with pytest.raises(mmikl.InputError, match=f"protocol.{next(iter(wrong))} is"):
        Protocol.of(dict(protocol=dict(train={}, test=0.1, steps=[1, 1]) | wrong))


@pytest.mark.parametrize("section", ["step", "first_step", "variants"])
def test_a_section_that_is_none_is_left_out(section):
    config = dict(protocol=dict(train=dict(labels="a.json"), test=0.1, steps=[1, 1]))
    assert Protocol.of(config | {section: None}) == Protocol.of(config)
