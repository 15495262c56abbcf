"""Writes a detector as ONNX, unless onnxruntime finds other boxes than PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.cbook import get_sample_data

from mmikl.core.config_text import read_config
from mmikl.core.console import note
from mmikl.core.model_dir import Model
from mmikl.core.pixels import read_image
from mmikl.det.onnx_export.check import Comparison, compared
from mmikl.det.onnx_export.graph import DetectorGraph
from mmikl.det.onnx_export.parts import NoOnnxForm
from mmikl.det.passes import LOWEST_SCORE
from mmikl.errors import InputError, listing
from mmikl.networks.branches import stock_config
from mmikl.networks.building import load_network
from mmikl.networks.onnx_files import OnnxFile, traced
from mmikl.networks.pipelines import prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import type_name

#: Rounding can tip a tie in NMS or at a threshold the other way, so this share of the boxes may lack a partner.
_MOST_LONE = 0.05
_TRACED_SHAPE = (192, 448)


def to_onnx(model: Model, image: np.ndarray | None = None) -> OnnxFile:
    """Without an image, the check uses the portrait among matplotlib's samples."""
    if image is None:
        image = read_image(Path(str(get_sample_data("grace_hopper.jpg", asfileobj=False))))
    with host_scope("mmdet"):
        graph, contents = _written(model)
        found = compared(contents, graph, image)
    total = 2 * len(found.gaps) + found.lone
    if found.lone > _MOST_LONE * total:
        raise InputError(
            f"Under onnxruntime, {model.config} differs from PyTorch: {found.lone} of the {total} boxes that they find "
            "have no equal in the other, so nothing was written. Where boxes tie, another --image may pass."
        )
    if found.lone:
        note(f"{found.lone} of {total} boxes differ between onnxruntime and PyTorch, as when rounding tips a tie.")
    if graph.has_masks and not graph.with_masks:
        note("The file gives boxes and NO masks, since the model has several branches.")
    if graph.branched and found.gaps:
        _note_unchecked_branches(model.labels.names, graph.network.counts, found)
    return OnnxFile(contents, max(found.gaps, default=None), len(found.gaps))


def _written(model: Model) -> tuple[DetectorGraph, bytes]:
    config = read_config(model.config)
    try:
        network = load_network(model.config, model.weights, model.trusted)
        graph = DetectorGraph(network, prediction_pipeline(config)).eval()
        facts: dict[str, Any] = dict(
            classes=model.labels.names, preprocessing=graph.prepare.facts(), lowest_score=LOWEST_SCORE
        )
        if graph.with_masks:
            facts["mask_threshold"] = graph.network.roi_head.test_cfg.mask_thr_binary
        example = torch.zeros(_TRACED_SHAPE if graph.prepare.grey else (*_TRACED_SHAPE, 3), dtype=torch.uint8)
        return graph, traced(graph, example, graph.axes(), facts)
    except NoOnnxForm as error:
        family = type_name(stock_config(config["model"], 0))
        cause = "" if str(error) == family else f", because of its {error}"
        raise InputError(
            f"{model.config}: mmikl cannot write this {family} as ONNX{cause}. docs/onnx.md lists what it can."
        ) from error


def _note_unchecked_branches(names: tuple[str, ...], counts: list[int], found: Comparison) -> None:
    for own in np.split(np.arange(len(names)), np.cumsum(counts)[:-1]):
        if not np.isin(own, found.labels).any():
            note(
                f"The branch for {listing(names[index] for index in own)} is NOT checked, since none of its boxes was "
                "compared. Check on an image that shows one of its classes."
            )
