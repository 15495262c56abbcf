"""An import hook that steps in when a named module fails to import, or just after it has imported."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


class HostFinder(MetaPathFinder, Loader):
    """Wraps the import of a few modules and leaves the real import to Python.

    Args:
        on_failure: Given the error, returns a module to use instead, or raises a clearer error.
        after_import: Is given the real module once it has run.
    """

    def __init__(
        self,
        on_failure: Mapping[str, Callable[[Exception], ModuleType]],
        after_import: Mapping[str, Callable[[ModuleType], None]],
    ) -> None:
        self.on_failure = on_failure
        self.after_import = after_import
        self.replaced: set[str] = set()
        self._busy: set[str] = set()

    def catch_up(self) -> None:
        """Treat the modules that were imported before the finder was installed."""
        for name, patch in self.after_import.items():
            if name in sys.modules:
                patch(sys.modules[name])

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._busy or (name not in self.on_failure and name not in self.after_import):
            return None
        self._busy.add(name)
        try:
            real = find_spec(name)
        finally:
            self._busy.discard(name)
        # Callers that only look a package up, without importing it, still learn where it lies.
        spec = ModuleSpec(name, self, origin=real.origin if real else None)
        spec.submodule_search_locations = real.submodule_search_locations if real else None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """Put the real module, or its stand-in, in the place of the empty one that Python made."""
        name = module.__name__
        del sys.modules[name]
        self._busy.add(name)
        try:
            real = import_module(name)
        except (ImportError, ValueError) as error:  # an extension built for numpy 1 raises ValueError
            if name not in self.on_failure:
                raise
            sys.modules[name] = self.on_failure[name](error)
            self.replaced.add(name)
        else:
            if name in self.after_import:
                self.after_import[name](real)
        finally:
            self._busy.discard(name)
