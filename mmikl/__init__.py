"""Teach a trained OpenMMLab model new labels from images in which only the new ones are marked.

Importing mmikl is cheap. It loads no PyTorch, and only arms the stand-ins that let the hosts import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmikl.errors import InputError
from mmikl.openmmlab import stand_ins
from mmikl.version import __version__

if TYPE_CHECKING:
    from mmikl.api.add import add
    from mmikl.api.check import check
    from mmikl.api.compare import compare
    from mmikl.api.config import config
    from mmikl.api.convert import convert
    from mmikl.api.demo import demo
    from mmikl.api.edit import edit
    from mmikl.api.evaluate import evaluate
    from mmikl.api.export import export
    from mmikl.api.info import info
    from mmikl.api.iter_predictions import iter_predictions
    from mmikl.api.merge import merge
    from mmikl.api.pick import pick
    from mmikl.api.predict import predict
    from mmikl.api.resume import resume
    from mmikl.api.run_protocol import run_protocol
    from mmikl.api.sample_data import sample_data
    from mmikl.api.save_predictions import save_predictions
    from mmikl.api.train import train
    from mmikl.core.pixels import read_image

__all__ = [
    "InputError",
    "__version__",
    "add",
    "check",
    "compare",
    "config",
    "convert",
    "demo",
    "edit",
    "evaluate",
    "export",
    "info",
    "iter_predictions",
    "merge",
    "pick",
    "predict",
    "read_image",
    "resume",
    "run_protocol",
    "sample_data",
    "save_predictions",
    "train",
]

stand_ins.arm()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mmikl' has no attribute {name!r}")
    return getattr(import_module("mmikl.core.pixels" if name == "read_image" else f"mmikl.api.{name}"), name)
