import subprocess
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from mmikl.errors import SetupError
from mmikl.openmmlab.stand_ins import mmcv_ops, patches
from mmikl.openmmlab.stand_ins.finder import HostFinder
from mmikl.openmmlab.stand_ins.roi_gradient import roi_align_gradient


def test_importing_mmikl_and_its_command_loads_no_torch():
    code = "import sys, mmikl.cli, mmikl.formats.reading; print({'torch', 'mmengine', 'cv2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_a_stand_in_acts_only_where_the_real_module_fails(tmp_path, monkeypatch):
    (tmp_path / "host_sound.py").write_text("real = True")
    (tmp_path / "host_broken.py").write_text("raise ValueError('numpy.dtype size changed')")
    names, stand_in, patched = ("host_sound", "host_broken", "host_absent"), ModuleType("stand_in"), []
    finder = HostFinder(dict.fromkeys(names, lambda error: stand_in), dict.fromkeys(names, patched.append))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [finder, *sys.meta_path])
    sound, broken, absent = map(import_module, names)
    for name in names:
        del sys.modules[name]
    assert sound.real and broken is absent is stand_in
    assert (patched, finder.replaced) == ([sound], {"host_broken", "host_absent"})


def test_a_missing_libgl_gets_its_cure_and_other_faults_pass_through():
    with pytest.raises(SetupError, match="opencv-python-headless"):
        patches.explain_opencv(ImportError("libGL.so.1: cannot open shared object file"))
    with pytest.raises(ImportError, match=r"^undefined symbol$"):
        patches.mmcv_ops(ImportError("undefined symbol"))


def test_an_op_that_is_not_supplied_is_named_when_called():
    op = mmcv_ops.carafe_forward
    with pytest.raises(SetupError, match="carafe_forward"):
        op()


@pytest.mark.parametrize(("offset", "kept"), [(0, [1, 0]), (1, [1])])
def test_nms(offset, kept):
    """The two boxes overlap by 1/3, or by 1/2 when both end pixels count."""
    from mmcv.ops import nms

    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2]])
    assert nms(boxes, torch.tensor([0.5, 0.9]), 0.4, offset=offset)[1].tolist() == kept


def test_roi_align_forwards_and_backwards():
    from mmcv.ops import roi_align

    features = torch.arange(16.0).view(1, 1, 4, 4).requires_grad_()
    pooled = roi_align(features, torch.tensor([[0.0, 0, 0, 8, 4]]), (1, 2), 0.5, 0, "avg", True)
    assert pooled.flatten().tolist() == [2.5, 4.5]  # the means of the two upper 2x2 blocks
    (pooled.flatten() * torch.tensor([4.0, 8.0])).sum().backward()
    assert features.grad[0, 0].tolist() == [[1, 1, 2, 2], [1, 1, 2, 2], [0] * 4, [0] * 4]


def test_mmpose_can_draw_a_keypoint():
    from mmengine.structures import InstanceData
    from mmpose.structures import PoseDataSample
    from mmpose.visualization import PoseLocalVisualizer

    sample = PoseDataSample(pred_instances=InstanceData(keypoints=np.array([[[10.0, 5.0]]])))
    blank = np.zeros((20, 20, 3), np.uint8)
    drawn = PoseLocalVisualizer().add_datasample("a", blank, sample, draw_gt=False, kpt_thr=-9)
    assert drawn[5, 10].tolist() == [255, 0, 0]


def test_the_focal_loss_op_equals_mmdetections_python_version(monkeypatch):
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    monkeypatch.setattr("mmcv.ops.focal_loss.ext_module", mmcv_ops)  # the compiled op is for GPUs alone
    logits, labels = torch.linspace(-3, 3, 12).view(4, 3).requires_grad_(), torch.tensor([0, 2, 3, 1])
    ours = sigmoid_focal_loss(logits, labels)
    theirs = py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3])
    assert ours.item() == pytest.approx(theirs.item())
    assert torch.allclose(*(torch.autograd.grad(loss, logits)[0] for loss in (ours, theirs)))


@given(st.integers(0, 2**16), st.sampled_from([0, 1, 2]), st.booleans())
def test_the_quick_gradient_of_roi_align_equals_torchvisions(seed, ratio, aligned):
    """The regions reach outside the map, and one has no area."""
    torch.manual_seed(seed)
    corners, maps = torch.rand(9, 2) * 50 - 12, torch.rand(3, 2, 7, 9, requires_grad=True)
    rois = torch.cat([torch.randint(3, (9, 1)), corners, corners + torch.rand(9, 2) * torch.arange(9)[:, None] * 6], 1)
    pooled = torch.randn(9, 2, 2, 3)
    torchvision.ops.roi_align(maps, rois, (2, 3), 0.25, ratio, aligned).backward(pooled)
    assert torch.allclose(roi_align_gradient(pooled, rois, maps.shape, 0.25, ratio, aligned), maps.grad, atol=1e-4)
