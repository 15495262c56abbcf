"""CgCRL: one prompted agent that learns landmarks in subtasks. Importing this package registers its parts.

After the two algorithms in the supplement of Wan et al., "Context-guided Continual Reinforcement Learning for Landmark
Detection with Incomplete Data", MICCAI 2024. ``docs/cgcrl.md`` lists what is ours.
"""

from mmikl.cgcrl.agent import LandmarkAgent
from mmikl.cgcrl.cmrm import CMRM, PatchEpisodes, PatchPaste, SelfLabels
from mmikl.cgcrl.dataset import LandmarkDataset, LandmarkMetric
from mmikl.cgcrl.environment import LandmarkEnvironment
from mmikl.cgcrl.hook import EpisodeHook
from mmikl.cgcrl.learner import IncrementalLandmarkAgent
from mmikl.cgcrl.library import PromptLibrary
from mmikl.cgcrl.memory import ReplayMemory
from mmikl.cgcrl.network import CgMtQ
from mmikl.cgcrl.task import landmark_agents  # noqa: F401  # registered, and not public

__all__ = [
    "CMRM",
    "CgMtQ",
    "EpisodeHook",
    "IncrementalLandmarkAgent",
    "LandmarkAgent",
    "LandmarkDataset",
    "LandmarkEnvironment",
    "LandmarkMetric",
    "PatchEpisodes",
    "PatchPaste",
    "PromptLibrary",
    "ReplayMemory",
    "SelfLabels",
]
