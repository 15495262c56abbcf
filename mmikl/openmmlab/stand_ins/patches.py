"""The individual stand-ins and repairs. Each imports what it needs only when it is called."""

import sys
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from mmikl.errors import SetupError


def explain_opencv(error: Exception) -> ModuleType:
    if not any(library in str(error) for library in ("libGL", "libgthread", "libglib", "libxcb")):
        raise error
    raise SetupError(
        f"OpenCV's desktop build cannot load here ({error}). Switch to the headless one:\n"
        "    pip uninstall -y opencv-python && pip install --force-reinstall --no-deps opencv-python-headless"
    ) from error


def explain_mmpose(error: Exception) -> ModuleType:
    if getattr(error, "name", None) != "mmpose":
        raise error
    raise SetupError(
        "MMPose is not installed; on Python 3.12 pip cannot bring it with its requirements. Run:\n"
        "    pip install --no-deps mmpose==1.3.2"
    ) from error


def mmcv_ops(error: Exception) -> ModuleType:
    """mmcv-lite has no compiled ops. A compiled mmcv that fails to load is not papered over."""
    if not isinstance(error, ModuleNotFoundError):
        raise error
    return import_module("mmikl.openmmlab.stand_ins.mmcv_ops")


def supply_ops(ext_loader: ModuleType, replaced: set[str]) -> None:
    """Through mmcv's own loader. A module called ``mmcv._ext`` would tell everyone that all the ops are there."""
    load_ext = ext_loader.load_ext

    @wraps(load_ext)
    def load_or_stand_in(name: str, functions: list[str]) -> Any:
        try:
            return load_ext(name, functions)
        except ImportError as error:
            stand_in = mmcv_ops(error)
            replaced.add(f"mmcv.{name}")
            return stand_in

    vars(ext_loader).update(load_ext=load_or_stand_in)


def xtcocotools_package(error: Exception) -> ModuleType:
    """xtcocotools is a fork of pycocotools. The original reads the same files and masks."""
    package = module_from_spec(ModuleSpec("xtcocotools", None, is_package=True))
    for part in ("coco", "mask"):
        sys.modules[f"xtcocotools.{part}"] = import_module(f"pycocotools.{part}")
    sys.modules["xtcocotools.cocoeval"] = import_module("mmikl.openmmlab.stand_ins.cocoeval")
    for part in ("coco", "mask", "cocoeval"):
        setattr(package, part, sys.modules[f"xtcocotools.{part}"])
    return package


def xtcocotools_mask(error: Exception) -> ModuleType:
    """xtcocotools' only compiled part is built for numpy 1, and is the same as pycocotools'."""
    return import_module("pycocotools._mask")


def extend_checkpoint_loading(module: ModuleType) -> None:
    """Let MMEngine read its own checkpoints under PyTorch's safe loading, and ``hf://`` weights."""
    from mmikl.core.checkpoint import allow_in_safe_loading
    from mmikl.openmmlab.hub import HUB_PREFIX, load_from_hub

    allow_in_safe_loading()
    if HUB_PREFIX not in module.CheckpointLoader._schemes:
        module.CheckpointLoader.register_scheme(HUB_PREFIX, load_from_hub)


def accept_array_radius(module: ModuleType) -> None:
    """MMPose calls ``int()`` on a radius of shape (1,), which numpy 2.4 rejects."""
    import numpy as np

    if np.lib.NumpyVersion(np.__version__) < "2.4.0":
        return
    draw_circles = module.OpencvBackendVisualizer.draw_circles

    @wraps(draw_circles)
    def with_scalar_radius(self: Any, center: Any, radius: Any, *args: Any, **kwargs: Any) -> Any:
        if self.backend == "opencv":
            radius = np.asarray(radius).item()
        return draw_circles(self, center, radius, *args, **kwargs)

    module.OpencvBackendVisualizer.draw_circles = with_scalar_radius


def let_ssd_predict(module: ModuleType) -> None:
    """In MMDetection 3.3 a dense head's prediction looks at its ``loss_cls``, which SSD's head does not have."""
    build = module.SSDHead.__init__

    @wraps(build)
    def with_loss_cls(self: Any, *args: Any, **kwargs: Any) -> None:
        build(self, *args, **kwargs)
        if not hasattr(self, "loss_cls"):
            self.loss_cls = None

    module.SSDHead.__init__ = with_loss_cls


def leave_out_multimodal(dependency: ModuleType) -> None:
    """MMPretrain's multimodal models do not import beside transformers 5, and take its backbones and MMDetection along.

    It then does as it would without transformers.
    """
    if dependency.satisfy_requirement("transformers>=5"):
        vars(dependency).update(WITH_MULTIMODAL=False)
