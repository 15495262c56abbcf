"""Reads checkpoints without running code from them."""

import codecs
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from torch import Tensor, nn

from mmikl.errors import InputError, first_line, listing

# The normalisation, which the config states too, and the running average that MMDetection 2 kept beside the weights.
_LEFT_BY_OLDER_HOSTS = ("data_preprocessor.", "ema_")
# A vision transformer's weights may hold a class token although its config has with_cls_token=False.
_UNUSED_TOKEN = "backbone.cls_token"
_OWN_CONFIG = "Pass the config that these weights were trained with."
_REMEDY = "If you trust where it came from, pass --trust-weights."
#: For a file that ``--trust-weights`` does not reach.
SAVE_ANEW = "If you trust where it came from, load it yourself and save its state_dict alone."


class DamagedCheckpoint(InputError):
    """The file is no PyTorch file at all, or only a part of one."""


class _UnknownGlobalError(pickle.UnpicklingError):
    """The pickle names something outside the fixed list."""


def _history_statistic(owner: object, name: str) -> Any:
    """Takes the place of ``getattr``, through which a HistoryBuffer pickles its four statistics."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise _UnknownGlobalError(f"getattr(..., {name!r})")
    return getattr(HistoryBuffer, name)


@cache
def _host_globals() -> dict[str, Any]:
    """What MMEngine's checkpoints hold besides tensors, under each name that has been used for it."""
    known = {
        "builtins.getattr": _history_statistic,
        "mmengine.logging.history_buffer.HistoryBuffer": HistoryBuffer,
        "numpy.dtype": np.dtype,
        "numpy.ndarray": np.ndarray,
        "builtins.bytes": bytes,
    }
    for package in ("numpy.core", "numpy._core"):
        known[f"{package}.multiarray._reconstruct"] = np.zeros(1).__reduce__()[0]
        known[f"{package}.multiarray.scalar"] = np.float64(0).__reduce__()[0]
    return known


_TORCH_GLOBALS = {
    **{str(each): each for each in vars(torch).values() if type(each) is torch.dtype},
    "_codecs.encode": codecs.encode,
    "builtins.set": set,
    "collections.Counter": Counter,
    "collections.OrderedDict": OrderedDict,
    "torch.Size": torch.Size,
    "torch.device": torch.device,
    "torch._utils._rebuild_parameter": torch._utils._rebuild_parameter,
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
}


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.kind not in "biufcSU":
        raise _UnknownGlobalError(f"numpy.dtype({dtype})")
    return dtype


def _empty_array(*_: Any) -> np.ndarray:
    return np.empty(0, np.int8)


# An array is pickled as an empty one and its state. With numpy's own constructors, a file could forge pointers.
_ARRAY_GLOBALS = {
    "numpy.dtype": _plain_dtype,
    "numpy.ndarray": _empty_array,
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray._reconstruct": _empty_array,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{'builtins' if module == '__builtin__' else module}.{name}"
        try:
            return (_TORCH_GLOBALS | _host_globals() | _ARRAY_GLOBALS)[qualified]
        except KeyError:
            raise _UnknownGlobalError(qualified) from None


class _RestrictedPickle(ModuleType):
    """The part of the pickle module that ``torch.load`` uses."""

    Unpickler = _Unpickler

    def load(self, file: IO[bytes], **options: Any) -> Any:
        return _Unpickler(file, **options).load()


def allow_in_safe_loading() -> None:
    """Add the same fixed list to PyTorch's safe loading, which the hosts' own loaders go through."""
    if torch.__version__ >= "2.6":
        dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"}
        named = [(value, name) for name, value in _host_globals().items()]
        torch.serialization.add_safe_globals([*named, *dtypes])


def read_checkpoint(path: Path, trusted: bool = False, remedy: str = _REMEDY) -> dict[str, Any]:
    """The contents of a PyTorch file, zip or not, on the CPU. Only a ``trusted`` file may run code."""
    if not path.is_file():
        raise InputError(f"{path}: no such weights file.")
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
                    raise InputError(f"{path} is a TorchScript program. Pass the checkpoint that training wrote.")
        module = pickle if trusted else _RestrictedPickle("restricted_pickle")
        content = torch.load(path, map_location="cpu", pickle_module=module, weights_only=False)
    except InputError:
        raise
    except _UnknownGlobalError as error:
        raise InputError(f"{path} holds more than weights: reading it would run {error}. {remedy}") from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise DamagedCheckpoint(
            f"{path} is truncated or is not a PyTorch checkpoint ({first_line(error)[:80]}). Copy or download it again."
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__}, not a checkpoint.")
    if wrong := [key for key in ("state_dict", "meta") if not isinstance(content.get(key, {}), dict | None)]:
        raise InputError(f"{path} is not a checkpoint: its {listing(wrong)} is no dictionary.")
    return content


def load_weights(network: nn.Module, checkpoint: Mapping[str, Any], source: str) -> None:
    """Load every tensor of ``network``. Whatever is missing, left over or of another shape is an error.

    The modules' load hooks come first, such as the one that fits a transformer's position embedding to its input.
    """
    stored = checkpoint.get("state_dict") or checkpoint
    state = OrderedDict((str(k).removeprefix("module."), v) for k, v in stored.items() if isinstance(v, Tensor))
    # The hosts' hooks read these version marks to rename the keys of older checkpoints.
    state._metadata = getattr(stored, "_metadata", OrderedDict())  # type: ignore[attr-defined]
    try:
        missing, unexpected = network.load_state_dict(state, strict=False)
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"{source}: {_misfit(state, network.state_dict(), error)}. {_OWN_CONFIG}") from error
    unexpected = [key for key in unexpected if not key.startswith(_LEFT_BY_OLDER_HOSTS) and key != _UNUSED_TOKEN]
    if missing or unexpected:
        fault = f"the weights lack {listing(missing, 3)}" if missing else f"the model has no {listing(unexpected, 3)}"
        raise InputError(f"{source}: {fault}. {_OWN_CONFIG}")


def _misfit(state: Mapping[str, Tensor], wanted: Mapping[str, Tensor], error: Exception) -> str:
    """Why loading failed. A tensor that PyTorch names comes before one that a load hook may have resized."""
    other = [key for key, tensor in state.items() if key in wanted and tensor.shape != wanted[key].shape]
    for key in [key for key in other if f" {key}:" in str(error)] or other:
        return f"{key} has the shape {tuple(state[key].shape)}, and the config needs {tuple(wanted[key].shape)}"
    return " ".join(str(error).split())[:300].rstrip(".")
