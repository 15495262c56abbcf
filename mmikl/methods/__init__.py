"""The method interface, and the methods that serve any task."""

from mmikl.methods.afec import AFEC
from mmikl.methods.contract import Context, Method, Step
from mmikl.methods.ewc import EWC
from mmikl.methods.freeze import Freeze
from mmikl.methods.freeze_early import FreezeEarly
from mmikl.methods.lock import Lock
from mmikl.methods.mas import MAS
from mmikl.methods.passes import Batch, Outputs, Tap
from mmikl.methods.rw import RW
from mmikl.methods.student import Ability
from mmikl.methods.wf import WF
from mmikl.methods.whiten import Whiten

__all__ = [
    "AFEC",
    "EWC",
    "MAS",
    "RW",
    "WF",
    "Ability",
    "Batch",
    "Context",
    "Freeze",
    "FreezeEarly",
    "Lock",
    "Method",
    "Outputs",
    "Step",
    "Tap",
    "Whiten",
]
