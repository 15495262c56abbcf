"""Detection, on top of MMDetection. Importing this package registers its parts."""

from mmikl.det.dataset import BoxDataset
from mmikl.det.detectors import (
    IncrementalCascadeRCNN,
    IncrementalDetector,
    IncrementalFasterRCNN,
    IncrementalRetinaNet,
    IncrementalRTMDet,
    OneStageStudent,
)
from mmikl.det.methods import ILOD, MMA, GMPseudo, Projection, Pseudo, Recall
from mmikl.det.task import DetectionTask  # noqa: F401  # registered, and not public

__all__ = [
    "ILOD",
    "MMA",
    "BoxDataset",
    "GMPseudo",
    "IncrementalCascadeRCNN",
    "IncrementalDetector",
    "IncrementalFasterRCNN",
    "IncrementalRTMDet",
    "IncrementalRetinaNet",
    "OneStageStudent",
    "Projection",
    "Pseudo",
    "Recall",
]
