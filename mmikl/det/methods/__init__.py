"""The methods for detection."""

from mmikl.det.methods.distillation import ILOD, MMA
from mmikl.det.methods.fill import FillBoxes
from mmikl.det.methods.gm_pseudo import GMPseudo
from mmikl.det.methods.imitate import Imitate
from mmikl.det.methods.projection import Projection
from mmikl.det.methods.pseudo import Pseudo
from mmikl.det.methods.recall import Recall
from mmikl.det.methods.rehearse import Rehearse

__all__ = ["ILOD", "MMA", "FillBoxes", "GMPseudo", "Imitate", "Projection", "Pseudo", "Recall", "Rehearse"]
