"""Which rows of a stock detector belong to which class, against what each head's own code reads from them."""

import pytest

from mmikl import InputError
from mmikl.core.config_text import read_config
from mmikl.det.classes import RowLayout, class_count, class_parts, for_classes, row_layouts
from mmikl.openmmlab.scope import host_scope


def layers(name, **changes):
    with host_scope("mmdet"):
        layouts = row_layouts(read_config(f"mmdet::{name}.py")["model"] | changes)
    return {key.rpartition(".")[0]: layout for key, layout in layouts.items()}


def test_a_layout_names_each_row():
    assert RowLayout(groups=2).names("ab") == [(0, "a"), (0, "b"), (1, "a"), (1, "b")]
    assert RowLayout(width=2).names("ab") == [(0, "a"), (1, "a"), (0, "b"), (1, "b")]
    assert RowLayout(before=2, after=1).names("a") == [(0, -2), (0, -1), (0, "a"), (0, -3)]
    assert RowLayout(by_position=True).names("ba") == RowLayout(by_position=True).names("xyz")[:2]


def test_the_background_row_comes_last_and_a_class_has_its_four_sides_together():
    assert layers("mask_rcnn/mask-rcnn_r50_fpn_1x_coco") == {
        "roi_head.bbox_head.fc_cls": RowLayout(after=1),
        "roi_head.bbox_head.fc_reg": RowLayout(width=4),
        "roi_head.mask_head.conv_logits": RowLayout(),
    }


def test_each_anchor_has_a_list_of_the_classes():
    assert layers("ssd/ssd300_coco")["bbox_head.cls_convs.1.0"] == RowLayout(groups=6, after=1)
    assert set(layers("yolo/yolov3_mobilenetv2_8xb24-320-300e_coco").values()) == {RowLayout(groups=3, before=5)}


def test_the_label_embeddings_and_the_proposal_head_of_a_transformer_are_found():
    one = dict(encoder=dict(num_layers=1), decoder=dict(num_layers=1, post_norm_cfg=None))
    for part in one.values():
        part["layer_cfg"] = dict(self_attn_cfg=dict(embed_dims=256, num_heads=8))
    names = "bbox_head.cls_branches.0", "bbox_head.cls_branches.1", "dn_query_generator.label_embedding"
    assert layers("dino/dino-4scale_r50_8xb2-12e_coco", **one) == dict.fromkeys(names, RowLayout())
    deformable = layers("deformable_detr/deformable-detr-refine-twostage_r50_16xb2-50e_coco", **one)
    assert deformable == {names[0]: RowLayout(), names[1]: RowLayout(by_position=True)}


def test_a_layer_that_takes_the_classes_as_inputs_is_refused():
    with pytest.raises(InputError, match=r"point_head.* has no rows of its own"):
        layers("point_rend/point-rend_r50-caffe_fpn_ms-1x_coco")


def test_only_the_detected_classes_are_counted():
    roi_head = dict(semantic_head=dict(num_classes=183), bbox_head=[dict(num_classes=7, loss=dict(num_classes=7))])
    model = dict(rpn_head=dict(num_classes=1), roi_head=roi_head)
    assert class_count(model) == 7 and [part["num_classes"] for part in class_parts(for_classes(model, 9))] == [9, 9]
    assert for_classes(model, 9)["rpn_head"] == dict(num_classes=1) and class_count(model) == 7
