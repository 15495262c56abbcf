"""Stands in for ``xtcocotools.cocoeval``, whose evaluator takes the keypoint sigmas as an argument."""

from typing import Any

import numpy as np
from pycocotools import cocoeval

from mmikl.errors import SetupError


class COCOeval(cocoeval.COCOeval):
    def __init__(self, truth: Any, results: Any, iou_type: str, sigmas: Any = None, use_area: bool = True) -> None:
        if iou_type != "keypoints" or not use_area:
            raise SetupError(
                f"Evaluating {iou_type!r} with use_area={use_area} needs xtcocotools, which installs on "
                "Python 3.10 and 3.11."
            )
        super().__init__(truth, results, iou_type)
        if sigmas is not None:
            self.params.kpt_oks_sigmas = np.asarray(sigmas)
