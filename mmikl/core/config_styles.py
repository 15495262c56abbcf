"""Turns a config in MMEngine's pure-Python style into the usual one, in which each type is a registered name."""

from collections.abc import Iterator
from typing import Any

from mmengine import registry
from mmengine.config import Config
from mmengine.config.lazy import LazyAttr, LazyObject

_LIBRARIES = ("mmengine", "mmcv", "mmdet", "mmpose", "mmpretrain", "mmikl", "torch", "torchvision")


def is_pure_python(config: Config) -> bool:
    return bool(getattr(config, "_imported_names", None))


def with_named_types(config: Config) -> dict[str, Any]:
    """As plain data. The user's own modules go into ``custom_imports``, and the model's host gives the scope."""
    stored = {key: value for key, value in dict.items(config._cfg_dict) if key not in config._imported_names}
    model = _built(dict.get(stored["model"], "type")) if isinstance(stored.get("model"), dict) else None
    hosts = (each.__module__.partition(".")[0] for each in getattr(model, "__mro__", ()))
    scope = stored.get("default_scope") or next((host for host in hosts if host in ("mmpose", "mmdet")), None)
    own: dict[str, None] = {}

    def plain(value: Any) -> Any:
        value = _built(value)
        if isinstance(value, dict):
            return {key: plain(item) for key, item in dict.items(value)}
        if isinstance(value, list | tuple):
            return type(value)(map(plain, value))
        if not (callable(value) and hasattr(value, "__name__")):
            return value
        # What mmcv registers as SyncBN is its own wrapper of PyTorch's class.
        name = _registered_name(value, scope) or ("SyncBN" if value.__name__ == "SyncBatchNorm" else None)
        if value.__module__.startswith("mmcv.ops."):  # such as RoIAlign and nms, which the hosts look up there
            return name or value.__name__
        if value.__module__.partition(".")[0] not in _LIBRARIES:
            own[value.__module__] = None
        return name or f"{value.__module__}.{value.__name__}"

    result = plain(stored) | (dict(default_scope=scope) if scope else {})
    if own:
        given = result.get("custom_imports") or {}
        imports = given.get("imports", [])
        result["custom_imports"] = given | dict(imports=[*([imports] if isinstance(imports, str) else imports), *own])
    return result


def _built(value: Any) -> Any:
    return value.build() if isinstance(value, LazyObject | LazyAttr) else value


def _registered_name(wanted: Any, scope: str | None) -> str | None:
    """With the prefix of its library, unless that is the config's scope or a root that serves every scope."""

    def tables(table: registry.Registry) -> Iterator[registry.Registry]:
        yield table
        for child in table.children.values():
            yield from tables(child)

    roots = (each for each in vars(registry).values() if isinstance(each, registry.Registry))
    for table in (table for root in roots for table in tables(root)):
        if names := [name for name, entry in table.module_dict.items() if entry is wanted]:
            name = wanted.__name__ if wanted.__name__ in names else names[0]
            return name if table.parent is None or table.scope == scope else f"{table.scope}.{name}"
    return None
