"""Chooses the device."""

import torch

from mmikl.errors import InputError


def choose_device(name: str | None) -> torch.device:
    """The named device, or else a GPU if there is one."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, colon, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise InputError(f"--device {name} is not known. Use cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    if index:
        torch.cuda.set_device(int(index))
    return torch.device("cuda")


def check_amp(amp: bool, device: torch.device) -> None:
    if amp and device.type != "cuda":
        raise InputError("--amp needs a CUDA GPU. Leave it out on a CPU.")
