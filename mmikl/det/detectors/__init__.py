"""The students for detection. Each is registered as ``Incremental`` and the name of its stock detector."""

from mmikl.det.detectors import dense, plain  # noqa: F401  # registered
from mmikl.det.detectors.base import IncrementalDetector, student_for
from mmikl.det.detectors.one_stage import IncrementalRetinaNet, IncrementalRTMDet, OneStageStudent
from mmikl.det.detectors.queries import QueryStudent
from mmikl.det.detectors.two_stage import IncrementalCascadeRCNN, IncrementalFasterRCNN
from mmikl.det.detectors.yolox import IncrementalYOLOX

__all__ = [
    "IncrementalCascadeRCNN",
    "IncrementalDetector",
    "IncrementalFasterRCNN",
    "IncrementalRTMDet",
    "IncrementalRetinaNet",
    "IncrementalYOLOX",
    "OneStageStudent",
    "QueryStudent",
    "student_for",
]
