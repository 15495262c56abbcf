"""ImageNet weights from Hugging Face, for ``init_cfg=dict(type='Pretrained', checkpoint='hf://owner/name')``."""

from pathlib import Path
from typing import Any

from mmikl.errors import InputError, first_line

HUB_PREFIX = "hf://"
_FOR_A_BACKBONE = "--cfg-options model.backbone.init_cfg.checkpoint=FILE, or pass --arch tiny, which needs none"


def load_from_hub(filename: str, map_location: Any = None, remedy: str = _FOR_A_BACKBONE) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    repository = filename.removeprefix(HUB_PREFIX)
    try:
        path = hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise InputError(
            f"Cannot download the ImageNet weights {repository} from huggingface.co ({first_line(error)}). "
            f"Name a local file with {remedy}."
        ) from error
    try:
        return load_file(path)
    except SafetensorError as error:
        forget_download(Path(path))
        raise InputError(f"{not_weights(repository)} Try again, or name a local file with {remedy}.") from error


def forget_download(path: Path) -> None:
    """The cache holds a link under the file's name, and its contents under their hash. Either would be used again."""
    path.resolve().unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def not_weights(source: str) -> str:
    return f"What came from {source} is no file of weights, but perhaps a proxy's page. It has been deleted."
