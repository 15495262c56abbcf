"""Detection, on top of MMDetection. Importing this package registers its parts."""

from mmikl.det.branched import BranchedDetector  # noqa: F401  # registered for the configs of format 2
from mmikl.det.dataset import BoxDataset
from mmikl.det.detectors import (
    IncrementalCascadeRCNN,
    IncrementalDetector,
    IncrementalFasterRCNN,
    IncrementalRetinaNet,
    IncrementalRTMDet,
    IncrementalYOLOX,
    OneStageStudent,
    QueryStudent,
)
from mmikl.det.methods import ILOD, MMA, GMPseudo, Imitate, Projection, Pseudo, Recall, Rehearse
from mmikl.det.metric import BoxMetric
from mmikl.det.task import detection  # noqa: F401  # registered, and not public

__all__ = [
    "ILOD",
    "MMA",
    "BoxDataset",
    "BoxMetric",
    "GMPseudo",
    "Imitate",
    "IncrementalCascadeRCNN",
    "IncrementalDetector",
    "IncrementalFasterRCNN",
    "IncrementalRTMDet",
    "IncrementalRetinaNet",
    "IncrementalYOLOX",
    "OneStageStudent",
    "Projection",
    "Pseudo",
    "QueryStudent",
    "Recall",
    "Rehearse",
]
