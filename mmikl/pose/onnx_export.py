"""Writes a keypoint network as ONNX, once onnxruntime has reproduced its outputs."""

import json
import warnings
from io import BytesIO
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmikl.core.config_text import read_config
from mmikl.core.model_dir import Model
from mmikl.errors import InputError, SetupError, first_line
from mmikl.networks.branches import stock_config
from mmikl.networks.building import load_network
from mmikl.openmmlab.scope import host_scope
from mmikl.pose.adapters import HeadAdapter, adapter_for
from mmikl.pose.branched import BranchedPoseEstimator

TOLERANCE = 1e-3


class _Bare(nn.Module):
    """Normalised crops in, and what the head's decoder reads out."""

    def __init__(self, network: Any, adapter: HeadAdapter) -> None:
        super().__init__()
        self.network, self.adapter = network, adapter

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self.network, BranchedPoseEstimator):
            return self.network.exported(crops)
        return self.adapter.exported(self.network.head(self.network.extract_feat(crops)))


def to_onnx(model: Model) -> tuple[bytes, float]:
    """The file's contents, and the largest gap to PyTorch on a batch of another size, relative to outputs above 1."""
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise SetupError("Writing ONNX needs two more packages: pip install onnx onnxruntime") from error
    config = stock_config(read_config(model.config)["model"], -1)
    adapter, (width, height) = adapter_for(config["head"]), config["head"]["decoder"]["input_size"]
    preprocessing = config.get("data_preprocessor") or {}
    with host_scope("mmpose"):
        bare = _Bare(load_network(model.config, model.weights, model.trusted), adapter).eval()
    channels = len(preprocessing.get("mean") or "rgb")
    crops = torch.randn(3, channels, height, width, generator=torch.Generator().manual_seed(0))

    graph = onnx.load_from_string(_traced(bare, crops[:1], adapter.output_names))
    facts = dict(keypoints=model.labels.names, codec=config["head"]["decoder"], preprocessing=preprocessing)
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in facts.items()})
    contents = graph.SerializeToString()

    session = onnxruntime.InferenceSession(contents, providers=["CPUExecutionProvider"])
    pairs = zip(session.run(None, {"input": crops.numpy()}), bare(crops), strict=True)
    gap = float(np.max([np.abs(got - want.numpy()).max() / max(1, want.abs().max().item()) for got, want in pairs]))
    if not gap <= TOLERANCE:
        raise InputError(
            f"Under onnxruntime, {model.config} differs from PyTorch by {gap:.2g}, so nothing was written."
        )
    return contents, gap


def _traced(network: nn.Module, example: Tensor, outputs: tuple[str, ...]) -> bytes:
    buffer: Any = BytesIO()
    by_tracing: dict[str, Any] = dict(dynamo=False) if torch.__version__ >= "2.5" else {}
    axes = {name: {0: "batch"} for name in ("input", *outputs)}
    names: dict[str, Any] = dict(input_names=["input"], output_names=list(outputs), dynamic_axes=axes)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)  # the hosts assert on shapes
            torch.onnx.export(network, (example,), buffer, opset_version=17, **names, **by_tracing)
    except RuntimeError as error:
        raise InputError(f"PyTorch cannot write this network as ONNX ({first_line(error)}).") from error
    return buffer.getvalue()
