"""The import hook that serves the table: old module paths, and the old names in today's modules."""

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from applygate.compat import renaming, table

_PREFIX = "applygate."


def install() -> None:
    """Have Python ask us first about each module that the table names."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        short = name.removeprefix(_PREFIX)
        if short == name or (short not in table.MOVED and short not in table.RENAMED):
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(short, spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Loads a module as usual and adds its old names, or makes up a module that no longer exists."""

    def __init__(self, name: str, real: Any) -> None:
        self._name, self._real = name, real

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._real, attribute)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        moved = table.MOVED.get(self._name, {})
        if self._real is None:
            whole = vars(_find(moved["*"])) if "*" in moved else {}
            vars(module).update({name: value for name, value in whole.items() if not name.startswith("_")})
            vars(module).update({name: _find(place) for name, place in moved.items() if name != "*"})
            return
        self._real.exec_module(module)
        # Methods come before their class, whose old names for them must take the old arguments too.
        for path, new_names in sorted(table.RENAMED.get(self._name, {}).items(), reverse=True):
            *owners, last = path.split(".")
            renaming.add_old_names(functools.reduce(getattr, owners, module), last, new_names)
        if moved:  # on demand: today's code must not pay for importing what it never uses
            vars(module)["__getattr__"] = functools.partial(_find_moved, self._name)


def _find_moved(module: str, name: str) -> Any:
    if name not in table.MOVED[module]:
        raise AttributeError(f"module {_PREFIX + module!r} has no attribute {name!r}")
    return _find(table.MOVED[module][name])


def _find(place: str) -> Any:
    module, _, name = place.partition(":")
    found = importlib.import_module(_PREFIX + module)
    return getattr(found, name) if name else found
