"""mmcv's deformable layers on the stand-ins, against the papers' formula written out with ``grid_sample``."""

import sys
from itertools import product

import pytest
import torch
import torch.nn.functional as F

from mmikl.openmmlab.stand_ins import mmcv_ops


@pytest.fixture
def ops(monkeypatch):
    """mmcv's wrappers, on the stand-ins even where the compiled ops are installed."""
    from mmcv import ops

    for module in ("deform_conv", "modulated_deform_conv", "multi_scale_deform_attn", "nms"):
        monkeypatch.setattr(sys.modules[f"mmcv.ops.{module}"], "ext_module", mmcv_ops)
    torch.manual_seed(0)
    return ops


def by_formula(maps, offset, weight, mask, stride, padding, dilation):
    """y(p) = sum over the taps k of w_k m_k x(p + p_k + offset_k), with two groups of offsets and two of weights."""
    size, taps = torch.tensor(maps.shape[2:]), list(product(*map(range, weight.shape[2:])))
    cells = torch.stack(torch.meshgrid(*map(torch.arange, offset.shape[2:]), indexing="ij"), -1)
    shifts, total = offset.unflatten(1, (2, len(taps), 2)).movedim(3, -1), 0
    for index, tap in enumerate(taps):
        sampled = []
        for group, channels in enumerate(maps.chunk(2, 1)):
            places = cells * torch.tensor(stride) - torch.tensor(padding) + torch.tensor(tap) * torch.tensor(dilation)
            grid = 2 * (places + shifts[:, group, index]) / (size - 1) - 1
            share = mask[:, group * len(taps) + index, None]
            sampled.append(share * F.grid_sample(channels, grid.flip(-1), align_corners=True))
        total = total + F.conv2d(torch.cat(sampled, 1), weight[:, :, tap[0], tap[1], None, None], groups=2)
    return total


def assert_same_values_and_gradients(ours, theirs, inputs):
    upstream = torch.randn_like(theirs)
    both = [(each, *torch.autograd.grad(each, inputs, upstream)) for each in (ours, theirs)]
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("sizes", [((1, 1), (1, 1), (1, 1)), ((2, 1), (0, 2), (1, 2))])
@pytest.mark.parametrize("modulated", [False, True])
def test_a_deformable_convolution_and_its_gradients(ops, modulated, sizes):
    """Some offsets lead out of the map."""
    maps, weight, bias = torch.randn(2, 4, 7, 6), torch.randn(6, 2, 3, 3), torch.randn(6)
    cells = F.conv2d(maps, weight, None, *sizes, groups=2).shape[2:]
    offset, mask = 2 * torch.randn(2, 36, *cells), torch.rand(2, 18, *cells)
    inputs = [each.requires_grad_() for each in (maps, offset, weight, mask, bias)]
    if modulated:
        ours = ops.modulated_deform_conv2d(maps, offset, mask, weight, bias, *sizes, 2, 2)
        theirs = by_formula(maps, offset, weight, mask, *sizes) + bias[:, None, None]
    else:
        ours, inputs = ops.deform_conv2d(maps, offset, weight, *sizes, 2, 2), inputs[:3]
        theirs = by_formula(maps, offset, weight, torch.ones_like(mask), *sizes)
    assert_same_values_and_gradients(ours, theirs, inputs)


def test_the_weight_gets_its_gradient_where_nothing_else_needs_one(ops):
    maps, offset, weight = torch.randn(1, 4, 5, 5), torch.randn(1, 36, 5, 5), torch.randn(6, 2, 3, 3).requires_grad_()
    theirs = by_formula(maps, offset, weight, torch.ones(1, 18, 5, 5), 1, 1, 1)
    assert_same_values_and_gradients(ops.deform_conv2d(maps, offset, weight, 1, 1, 1, 2, 2), theirs, [weight])


def test_an_offset_that_is_not_a_number_gives_such_an_output_and_does_not_end_the_process(ops):
    offset = torch.zeros(1, 18, 1, 2)
    offset[0, 5, 0, 1] = torch.nan
    result = ops.deform_conv2d(torch.ones(1, 1, 3, 4), offset, torch.ones(1, 1, 3, 3))
    assert result[0, 0, 0, 0] == 9 and result[0, 0, 0, 1].isnan()


def test_deformable_attention_as_a_gpu_would_call_it(ops):
    """One query reads the first cell of a 1x2 map, and the point midway between both."""
    from mmcv.ops.multi_scale_deform_attn import MultiScaleDeformableAttnFunction

    value, weights = torch.tensor([2.0, 10]).view(1, 2, 1, 1), torch.tensor([0.25, 0.75]).view(1, 1, 1, 1, 2)
    places = torch.tensor([[0.25, 0.5], [0.5, 0.5]]).view(1, 1, 1, 1, 2, 2)
    leaves = [each.requires_grad_() for each in (value, places, weights)]
    result = MultiScaleDeformableAttnFunction.apply(value, torch.tensor([[1, 2]]), torch.tensor([0]), *leaves[1:], 1)
    result.backward()
    assert result.item() == 0.25 * 2 + 0.75 * 6
    assert value.grad.flatten().tolist() == [0.625, 0.375] and weights.grad.flatten().tolist() == [2, 6]
    assert places.grad.flatten()[2] == 0.75 * (10 - 2) * 2


@pytest.mark.parametrize(("method", "score"), [("linear", 0.6 * 2 / 3), ("gaussian", 0.6 * 0.8007)])
def test_soft_nms_lowers_the_score_of_an_overlapping_box(ops, method, score):
    """The first two overlap by a third, and exp(-(1/3)^2 / 0.5) is 0.8007."""
    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6]])
    kept, order = ops.soft_nms(boxes, torch.tensor([0.6, 0.9, 0.5]), 0.3, sigma=0.5, method=method)
    assert order.tolist() == [1, 2, 0] and kept[:, 4].tolist() == pytest.approx([0.9, 0.5, score], abs=1e-4)
