"""Standard output without what the hosts write to it."""

import sys
from types import FrameType
from typing import Any, TextIO

_HOSTS = (
    *("mmengine", "mmcv", "mmdet", "mmpose", "mmpretrain", "pycocotools", "xtcocotools"),
    *("torch", "onnx", "onnxscript"),
)
# These write for whoever called them.
_MESSENGERS = ("logging", "pprint", "rich", "tqdm")


class WithoutHosts:
    """Drops the hosts' log and progress lines. A ``print`` or a debugger in the user's own code gets through."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        frame: FrameType | None = sys._getframe(1)
        while frame and _package(frame) in _MESSENGERS:
            frame = frame.f_back
        return len(text) if frame and _package(frame) in _HOSTS else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
