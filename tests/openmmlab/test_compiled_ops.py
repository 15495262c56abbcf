"""The stand-ins against mmcv's compiled ops. These run only where the full mmcv is installed."""

from importlib import import_module

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmikl.openmmlab.stand_ins import mmcv_ops, stand_ins

if import_module("mmcv.ops") and "mmcv._ext" in stand_ins():
    pytest.skip("mmcv-lite has no compiled ops", allow_module_level=True)


def both_ways(module, compute):
    """The result with the compiled ops, and with the stand-ins behind the same wrappers of mmcv."""
    compiled = compute()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(import_module(f"mmcv.ops.{module}"), "ext_module", mmcv_ops)
        return compiled, compute()


def random_boxes(count, side):
    """Some reach outside the image."""
    corners = torch.rand(count, 2) * side * 1.2 - side * 0.2
    return torch.cat([corners, corners + torch.rand(count, 2) * side / 2], 1)


@given(st.integers(0, 2**16), st.sampled_from([0, 1]), st.sampled_from([0.1, 0.5, 0.7]))
def test_nms_keeps_the_same_boxes_in_the_same_order(seed, offset, overlap):
    from mmcv.ops import nms

    torch.manual_seed(seed)
    boxes, scores = random_boxes(300, 30), torch.randperm(300) / 300
    compiled, ours = both_ways("nms", lambda: nms(boxes, scores, overlap, offset=offset)[1].tolist())
    assert ours == compiled and 0 < len(ours) < 300


@given(st.integers(0, 2**16), st.sampled_from([0, 2]), st.booleans(), st.sampled_from([12, 50]))
def test_roi_align_has_the_same_values_and_gradients(seed, ratio, aligned, side):
    """The gradient of the smaller map is mmikl's own, and that of the larger is torchvision's."""
    from mmcv.ops import roi_align

    torch.manual_seed(seed)
    maps, weights = torch.rand(2, 3, side, side + 1, requires_grad=True), torch.randn(20, 3, 7, 5)
    rois = torch.cat([torch.randint(2, (20, 1)), random_boxes(20, 4 * side)], 1)

    def compute():
        pooled = roi_align(maps, rois, (7, 5), 0.25, ratio, "avg", aligned)
        return pooled, torch.autograd.grad(pooled, maps, weights)[0]

    torch.testing.assert_close(*both_ways("roi_align", compute), atol=1e-4, rtol=1e-4)
