"""A narrow model of each family of detector, as changes to one of MMDetection's own configs."""

from functools import partial

from mmikl.core.config_text import read_config, with_overrides
from mmikl.networks.building import without_pretraining

RESNET = dict(depth=18, base_channels=8)
FPN = dict(in_channels=[8, 16, 32, 64], out_channels=8)
BOX_HEAD = dict(in_channels=8, fc_out_channels=16)
CASCADE = "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco"
CSP = dict(
    backbone=dict(widen_factor=0.125),
    neck=dict(in_channels=[32, 64, 128], out_channels=16),
    bbox_head=dict(in_channels=16, feat_channels=16),
)


def two_stage(box_head=BOX_HEAD, **roi_head):
    roi_head |= dict(bbox_roi_extractor=dict(out_channels=8), bbox_head=box_head)
    rpn_head = dict(in_channels=8, feat_channels=8)
    return dict(
        backbone=RESNET, neck=FPN, rpn_head=rpn_head, roi_head=roi_head, test_cfg=dict(rpn=dict(max_per_img=50))
    )


def cascade():
    return two_stage([h | BOX_HEAD for h in read_config(f"mmdet::{CASCADE}.py")["model"]["roi_head"]["bbox_head"]])


def dense(**head):
    head |= dict(in_channels=8, feat_channels=8, stacked_convs=1, norm_cfg=dict(type="GN", num_groups=2))
    return dict(backbone=RESNET, neck=FPN, bbox_head=head)


def transformer(levels, **more):
    """It stays 256 wide, which the hosts' position encodings assume."""
    encoder, decoder = (dict(num_layers=n, layer_cfg=dict(ffn_cfg=dict(feedforward_channels=16))) for n in (1, 2))
    neck = dict(in_channels=[16, 32, 64][-levels:])
    return dict(
        backbone=RESNET,
        neck=neck,
        encoder=encoder,
        decoder=decoder,
        num_queries=12,
        test_cfg=dict(max_per_img=12),
        **more,
    )


MASKS = dict(mask_roi_extractor=dict(out_channels=8), mask_head=dict(in_channels=8, conv_out_channels=8, num_convs=1))
YOLOF = dict(
    backbone=RESNET,
    neck=dict(in_channels=64, out_channels=8, block_mid_channels=4),
    bbox_head=dict(in_channels=8),
)
SSD = dict(
    backbone=dict(widen_factor=0.125, out_indices=(4, 6)),
    neck=dict(in_channels=(16, 40), out_channels=(16, 40, 8, 8, 8, 8)),
    bbox_head=dict(in_channels=(16, 40, 8, 8, 8, 8)),
)
NAS = dict(neck=dict(FPN, _delete_=True, type="FPN", start_level=1, num_outs=5, add_extra_convs=True))
#: By the stock type, and after a colon whatever else sets it apart.
STOCK = {
    "FasterRCNN": ("faster_rcnn/faster-rcnn_r50_fpn_1x_coco", two_stage),
    "MaskRCNN": ("mask_rcnn/mask-rcnn_r50_fpn_1x_coco", partial(two_stage, **MASKS)),
    "CascadeRCNN": (CASCADE, cascade),
    "RetinaNet": ("retinanet/retinanet_r50_fpn_1x_coco", dense),
    "RetinaNet:free": ("free_anchor/freeanchor_r50_fpn_1x_coco", dense),
    "RTMDet": ("rtmdet/rtmdet_tiny_8xb32-300e_coco", lambda: CSP),
    "YOLOX": ("yolox/yolox_nano_8xb8-300e_coco", lambda: CSP),
    "FCOS": ("fcos/fcos_r50-caffe_fpn_gn-head-center-normbbox-centeronreg-giou_1x_coco", dense),
    "NASFCOS": ("nas_fcos/nas-fcos_r50-caffe_fpn_fcoshead-gn-head_4xb4-1x_coco", lambda: dense() | NAS),
    "AutoAssign": ("autoassign/autoassign_r50-caffe_fpn_1x_coco", dense),
    "FOVEA": ("foveabox/fovea_r50_fpn_4xb4-1x_coco", dense),
    "CenterNet": ("centernet/centernet-update_r50-caffe_fpn_ms-1x_coco", dense),
    "FSAF": ("fsaf/fsaf_r50_fpn_1x_coco", dense),
    "YOLOF": ("yolof/yolof_r50-c5_8xb8-1x_coco", lambda: YOLOF),
    "ATSS": ("atss/atss_r50_fpn_1x_coco", dense),
    "DDOD": ("ddod/ddod_r50_fpn_1x_coco", dense),
    "PAA": ("paa/paa_r50_fpn_1x_coco", dense),
    "GFL": ("gfl/gfl_r50_fpn_1x_coco", dense),
    "VFNet": ("vfnet/vfnet_r50_fpn_1x_coco", dense),
    "RepPointsDetector": ("reppoints/reppoints-moment_r50_fpn_1x_coco", partial(dense, point_feat_channels=8)),
    "TOOD": ("tood/tood_r50_fpn_1x_coco", dense),
    "DETR": ("detr/detr_r50_8xb2-150e_coco", partial(transformer, 1)),
    "ConditionalDETR": ("conditional_detr/conditional-detr_r50_8xb2-50e_coco", partial(transformer, 1)),
    "DABDETR": ("dab_detr/dab-detr_r50_8xb2-50e_coco", partial(transformer, 1)),
    "DeformableDETR": ("deformable_detr/deformable-detr_r50_16xb2-50e_coco", partial(transformer, 3)),
    "DeformableDETR:two": (
        "deformable_detr/deformable-detr-refine-twostage_r50_16xb2-50e_coco",
        partial(transformer, 3),
    ),
    "DINO": (
        "dino/dino-4scale_r50_8xb2-12e_coco",
        partial(transformer, 3, dn_cfg=dict(group_cfg=dict(num_dn_queries=4))),
    ),
    "SingleStageDetector": ("ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco", lambda: SSD),
}


def stock_config(name, side=128, **more):
    """A whole config for images of that side. It has no ``_base_``, which MMEngine takes a second to look up."""
    file, changes = STOCK.get(name, (name, dict))
    model = with_overrides(with_overrides(read_config(f"mmdet::{file}.py")["model"], changes()), more)
    pipeline = [dict(type="LoadImageFromFile"), dict(type="Resize", scale=(side, side)), dict(type="PackDetInputs")]
    test = dict(dataset=dict(type="CocoDataset", pipeline=pipeline))
    return dict(default_scope="mmdet", model=without_pretraining(model), test_dataloader=test)
