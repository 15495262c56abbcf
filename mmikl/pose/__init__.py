"""Keypoints, on top of MMPose. Importing this package registers its parts."""

from mmikl.pose.adapters import HeadAdapter, HeatmapHeadAdapter, RegressionHeadAdapter, SimCCHeadAdapter
from mmikl.pose.branched import BranchedPoseEstimator  # noqa: F401  # registered for the configs of format 2
from mmikl.pose.dataset import KeypointDataset, WeighKeypoints
from mmikl.pose.estimator import IncrementalPoseEstimator
from mmikl.pose.head import GrowingHeatmapHead
from mmikl.pose.losses import HeatmapErrorLoss, SpatialDistillationLoss
from mmikl.pose.lowshot import Guess, Labeller, Scene
from mmikl.pose.methods import CPR, GBD, KSD, MSE, SFD, Follow, KANet, LwF, PseudoKeypoints, Thaw, Widen
from mmikl.pose.metric import KeypointMetric
from mmikl.pose.task import keypoints  # noqa: F401  # registered, and not public

__all__ = [
    "CPR",
    "GBD",
    "KSD",
    "MSE",
    "SFD",
    "Follow",
    "GrowingHeatmapHead",
    "Guess",
    "HeadAdapter",
    "HeatmapErrorLoss",
    "HeatmapHeadAdapter",
    "IncrementalPoseEstimator",
    "KANet",
    "KeypointDataset",
    "KeypointMetric",
    "Labeller",
    "LwF",
    "PseudoKeypoints",
    "RegressionHeadAdapter",
    "Scene",
    "SimCCHeadAdapter",
    "SpatialDistillationLoss",
    "Thaw",
    "WeighKeypoints",
    "Widen",
]
