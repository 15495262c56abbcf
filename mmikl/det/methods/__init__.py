"""The methods for detection."""

from mmikl.det.methods.distillation import ILOD, MMA
from mmikl.det.methods.gm_pseudo import GMPseudo
from mmikl.det.methods.projection import Projection
from mmikl.det.methods.pseudo import Pseudo
from mmikl.det.methods.recall import Recall

__all__ = ["ILOD", "MMA", "GMPseudo", "Projection", "Pseudo", "Recall"]
