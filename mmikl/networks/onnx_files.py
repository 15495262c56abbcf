"""Traces a network into the contents of an ONNX file, and runs those under onnxruntime."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmikl.errors import InputError, SetupError, first_line

#: The largest gap between onnxruntime's outputs and PyTorch's that counts as agreement.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class OnnxFile:
    """``gap`` is None if there was nothing to compare. ``boxes`` counts those that agreed, for a detector."""

    contents: bytes
    gap: float | None
    boxes: int | None = None


def require_onnx() -> None:
    try:
        import onnx  # noqa: F401
        import onnxruntime  # noqa: F401
    except ImportError as error:
        raise SetupError("Writing ONNX needs two more packages: pip install onnx onnxruntime") from error


def traced(network: nn.Module, example: Tensor, axes: Mapping[str, dict[int, str]], facts: Mapping[str, Any]) -> bytes:
    """``axes`` names the input and then the outputs, each with its free axes. ``facts`` become metadata, as JSON."""
    import onnx

    buffer: Any = BytesIO()
    by_tracing: dict[str, Any] = dict(dynamo=False) if torch.__version__ >= "2.5" else {}
    first, *outputs = axes
    names: dict[str, Any] = dict(input_names=[first], output_names=outputs, dynamic_axes=dict(axes))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)  # the hosts assert on shapes
            warnings.filterwarnings("ignore", category=UserWarning, module=r"torch\.")  # the check settles their doubts
            torch.onnx.export(network, (example,), buffer, opset_version=17, **names, **by_tracing)
    except RuntimeError as error:
        raise InputError(f"PyTorch cannot write this network as ONNX ({first_line(error)}).") from error
    graph = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in facts.items()})
    return graph.SerializeToString()


def run_onnx(contents: bytes, *inputs: np.ndarray) -> list[list[np.ndarray]]:
    """The outputs for each of these inputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(contents, options, providers=["CPUExecutionProvider"])
        return [session.run(None, {session.get_inputs()[0].name: each}) for each in inputs]
    except Exception as error:  # onnxruntime's errors have no common base
        raise InputError(f"onnxruntime cannot run this network ({first_line(error)}). Nothing was written.") from error
