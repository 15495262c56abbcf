"""What the 2024 OpenMMLab releases lack on a current stack.

Nothing here runs until a host is imported, and a stand-in acts only where the real thing is missing.
"""

import sys

from mmikl.openmmlab.stand_ins import patches
from mmikl.openmmlab.stand_ins.finder import HostFinder

_FINDER: HostFinder = HostFinder(
    on_failure={
        "cv2": patches.explain_opencv,
        "mmpose": patches.explain_mmpose,
        "xtcocotools": patches.xtcocotools_package,
        "xtcocotools._mask": patches.xtcocotools_mask,
    },
    after_import={
        "mmcv.utils.ext_loader": lambda module: patches.supply_ops(module, _FINDER.replaced),
        "mmdet.models.dense_heads.ssd_head": patches.let_ssd_predict,
        "mmengine.runner.checkpoint": patches.extend_checkpoint_loading,
        "mmpose.visualization.opencv_backend_visualizer": patches.accept_array_radius,
        "mmpretrain.utils.dependency": patches.leave_out_multimodal,
    },
)


def arm() -> None:
    """Start watching for the hosts' imports. Calling it again changes nothing."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
        _FINDER.catch_up()


def stand_ins() -> list[str]:
    """The modules that mmikl has replaced so far in this process."""
    return sorted(_FINDER.replaced)
