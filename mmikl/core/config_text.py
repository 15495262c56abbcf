"""Reads MMEngine configs as plain data, and writes plain data as a config in which text stays text."""

import ast
import keyword
import math
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.utils import get_installed_path

from mmikl.core.config_styles import is_pure_python, with_named_types
from mmikl.errors import InputError, SetupError, first_line

ConfigData = dict[str, Any]

_WIDTH = 100


def read_config(name: str | Path) -> dict[str, Any]:
    """A config file, or a host's own such as ``mmpose::body_2d_keypoint/...py``. A config is code, and is run."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # MMEngine reloads it to find a host
        return _read_config(name)


def _read_config(name: str | Path) -> dict[str, Any]:
    package, _, inside = str(name).rpartition("::")
    path = (
        Path(get_installed_path(package), ".mim", "configs", inside) if package in ("mmpose", "mmdet") else Path(name)
    )
    if not path.is_file():
        raise InputError(f"{name}: no such config file.")
    try:
        text = path.read_bytes()
        config = _parsed_once(path, text) if path.suffix == ".py" and _is_plain(text) else _parsed(path)
        _import_custom_modules(config)
        return _without_scopes(config)
    except SetupError:
        raise
    except Exception as error:  # the file is the user's own Python
        if module := _missing_module(error):
            raise InputError(f"{name} needs the module {module!r}. {_how_to_import(module, path)}") from error
        raise InputError(f"{name} cannot be read as a config ({type(error).__name__}: {first_line(error)}).") from error


def _parsed(path: Path) -> dict[str, Any]:
    parsed = Config.fromfile(path, import_custom_modules=False)
    return with_named_types(parsed) if is_pure_python(parsed) else parsed.to_dict()


@lru_cache(maxsize=16)
def _parsed_once(path: Path, text: bytes) -> dict[str, Any]:
    """A step reads the same few files a dozen times, and MMEngine is slow at it. Callers must copy the result."""
    return _parsed(path)


@lru_cache(maxsize=16)
def _is_plain(text: bytes) -> bool:
    """Whether a config's values follow from its text alone, as they do in those that mmikl writes."""
    nodes = list(ast.walk(ast.parse(text)))
    names = (node for node in nodes if isinstance(node, ast.Name))
    return (
        b"{{" not in text
        and not any(isinstance(node, ast.Import | ast.ImportFrom | ast.Set) for node in nodes)
        and all(
            name.id != "_base_" if isinstance(name.ctx, ast.Store) else name.id in ("dict", "float") for name in names
        )
    )


def _custom_modules(config: Mapping[str, Any]) -> list[str]:
    imports = (config.get("custom_imports") or {}).get("imports") or []
    return [imports] if isinstance(imports, str) else list(imports)


def _import_custom_modules(config: Mapping[str, Any]) -> None:
    """MMEngine would, but its error does not say which module is missing."""
    for module in _custom_modules(config):
        try:
            import_module(module)
        except ImportError:
            if not config["custom_imports"].get("allow_failed_imports"):
                raise


def _missing_module(error: BaseException | None) -> str | None:
    """MMEngine raises an error of its own while it handles Python's."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return error.name
    return _missing_module(error.__context__) if error else None


def _how_to_import(module: str, config: Path) -> str:
    file = module.replace(".", os.sep)
    for folder in (*config.absolute().parents, Path.cwd()):
        if (folder / f"{file}.py").is_file() or (folder / file).is_dir():
            return f"It lies in {folder}, so put PYTHONPATH={shlex.quote(str(folder))} before the command."
    return "Install it with pip, or put PYTHONPATH=ITS_FOLDER before the command."


def with_overrides(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of ``config`` with ``--cfg-options`` applied: dotted keys, and numbers as list indices."""
    merged = Config(dict(config))
    try:
        merged.merge_from_dict(dict(overrides))
    except (KeyError, TypeError) as error:
        raise InputError(f"--cfg-options do not fit the config: {first_line(error)}") from error
    return merged.to_dict()


def own_imports(base: Mapping[str, Any]) -> dict[str, Any]:
    """A config's ``custom_imports``, less mmikl and the optional ones that failed: those that its model may need."""
    optional = (base.get("custom_imports") or {}).get("allow_failed_imports")
    own = [name for name in _custom_modules(base) if name.split(".")[0] != "mmikl"]
    own = [name for name in own if name in sys.modules or not optional]
    return dict(custom_imports=dict(imports=own) | (dict(allow_failed_imports=True) if optional else {})) if own else {}


def with_each_dict(config: Any, change: Callable[[ConfigData], ConfigData]) -> Any:
    """A copy of a config, or of a part of one, in which ``change`` is applied to every dict from the outside in."""
    if isinstance(config, dict):
        return {key: with_each_dict(value, change) for key, value in change(config).items()}
    if isinstance(config, list | tuple):
        return type(config)(with_each_dict(value, change) for value in config)
    return config


def _without_scopes(config: dict[str, Any]) -> dict[str, Any]:
    """A copy without the ``_scope_`` marks that inheriting from a host adds, where they repeat the default scope."""
    scope = config.get("default_scope")
    return with_each_dict(config, lambda part: {k: v for k, v in part.items() if k != "_scope_" or v != scope})


def config_text(config: Mapping[str, Any]) -> str:
    """Python source that MMEngine reads back as ``config``."""
    return "".join(f"{key} = {_source(value, 0)}\n" for key, value in config.items())


def _source(value: Any, indent: int) -> str:
    if isinstance(value, str | Path):
        # MMEngine substitutes {{ ... }} anywhere in a config's text, even inside a string.
        return repr(str(value)).replace("{{", "{\\x7b")
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, int | float):
        return repr(value)
    inner = indent + 4
    if isinstance(value, Mapping):
        if all(isinstance(k, str) and k.isascii() and k.isidentifier() and not keyword.iskeyword(k) for k in value):
            start, end, items = "dict(", ")", [f"{k}={_source(v, inner)}" for k, v in value.items()]
        else:
            start, end, items = "{", "}", [f"{_source(k, inner)}: {_source(v, inner)}" for k, v in value.items()]
    elif isinstance(value, list | tuple):
        start, end = "[]" if isinstance(value, list) else "()"
        items = [_source(item, inner) for item in value]
    else:
        raise InputError(f"The config holds {value!r}. mmikl can only save configs made of plain values.")
    line = start + ", ".join(items) + ("," if start == "(" and len(items) == 1 else "") + end
    if "\n" not in line and indent + len(line) <= _WIDTH:
        return line
    return start + "\n" + "".join(f"{' ' * inner}{item},\n" for item in items) + " " * indent + end
