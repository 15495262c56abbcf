"""Writes a keypoint network as ONNX, once onnxruntime has reproduced its outputs."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from mmikl.core.config_text import read_config
from mmikl.core.model_dir import Model
from mmikl.errors import InputError
from mmikl.networks.branches import stock_config
from mmikl.networks.building import load_network
from mmikl.networks.onnx_files import TOLERANCE, OnnxFile, run_onnx, traced
from mmikl.openmmlab.scope import host_scope
from mmikl.pose.adapters import HeadAdapter, adapter_for
from mmikl.pose.branched import BranchedPoseEstimator


class _Bare(nn.Module):
    """Normalised crops in, and what the head's decoder reads out."""

    def __init__(self, network: Any, adapter: HeadAdapter) -> None:
        super().__init__()
        self.network, self.adapter = network, adapter

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self.network, BranchedPoseEstimator):
            return self.network.exported(crops)
        return self.adapter.exported(self.network.head(self.network.extract_feat(crops)))


def to_onnx(model: Model, image: np.ndarray | None = None) -> OnnxFile:
    """The gap is taken on a batch of another size, of noise and the image, relative to outputs above 1."""
    config = stock_config(read_config(model.config)["model"], -1)
    adapter, (width, height) = adapter_for(config["head"]), config["head"]["decoder"]["input_size"]
    preprocessing = config.get("data_preprocessor") or {}
    with host_scope("mmpose"):
        bare = _Bare(load_network(model.config, model.weights, model.trusted), adapter).eval()
    channels = len(preprocessing.get("mean") or "rgb")
    crops = torch.randn(3, channels, height, width, generator=torch.Generator().manual_seed(0))
    if image is not None:
        pixels = torch.from_numpy(cv2.resize(image, (width, height))).permute(2, 0, 1)[:channels]
        crops[-1] = bare.network.data_preprocessor(dict(inputs=[pixels], data_samples=[]))["inputs"][0]

    axes = {name: {0: "batch"} for name in ("input", *adapter.output_names)}
    facts = dict(keypoints=model.labels.names, codec=config["head"]["decoder"], preprocessing=preprocessing)
    contents = traced(bare, crops[:1], axes, facts)

    pairs = zip(run_onnx(contents, crops.numpy())[0], bare(crops), strict=True)
    gap = float(np.max([np.abs(got - want.numpy()).max() / max(1, want.abs().max().item()) for got, want in pairs]))
    if not gap <= TOLERANCE:
        raise InputError(
            f"Under onnxruntime, {model.config} differs from PyTorch by {gap:.2g}, so nothing was written."
        )
    return OnnxFile(contents, gap)
