"""The methods for keypoints."""

from mmikl.pose.methods.cpr import CPR
from mmikl.pose.methods.fill import FillKeypoints
from mmikl.pose.methods.follow import Follow
from mmikl.pose.methods.gbd import GBD
from mmikl.pose.methods.ka_net import KANet
from mmikl.pose.methods.ksd import KSD
from mmikl.pose.methods.lwf import LwF
from mmikl.pose.methods.mse import MSE
from mmikl.pose.methods.pseudo import PseudoKeypoints
from mmikl.pose.methods.sfd import SFD
from mmikl.pose.methods.thaw import Thaw
from mmikl.pose.methods.widen import Widen

__all__ = [
    "CPR",
    "GBD",
    "KSD",
    "MSE",
    "SFD",
    "FillKeypoints",
    "Follow",
    "KANet",
    "LwF",
    "PseudoKeypoints",
    "Thaw",
    "Widen",
]
