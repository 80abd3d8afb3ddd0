"""Import hooks: changes to libraries as they load, and packages installed since the start."""

from __future__ import annotations

import importlib
import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, Callable


class AfterImport:
    """Calls a function on a module once a cell has imported it."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in self._hooks else None
        if spec is None or not hasattr(spec.loader, "path"):  # only a file's loader serves one module
            return None
        loader: Any = spec.loader

        def exec_module(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            self._hooks[name](module)

        loader.exec_module = exec_module
        return spec


class NewPackages:
    """Does what Python does only at its start: adds site folders and reads their .pth files."""

    def __init__(self) -> None:
        self._system = site.getsitepackages()
        self._folders = ([site.getusersitepackages()] if site.ENABLE_USER_SITE else []) + self._system
        self._seen = set(self._scan())

    def refresh(self) -> bool:
        news = [entry for entry in self._scan() if entry not in self._seen]
        self._seen.update(news)
        for folder, name in news:
            if name:
                site.addpackage(folder, name, None)
            elif folder not in sys.path:
                later = self._folders[self._folders.index(folder) + 1 :]
                sys.path.insert(next((i for i, each in enumerate(sys.path) if each in later), len(sys.path)), folder)
        if news:
            importlib.invalidate_caches()
        return bool(news)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """As the last finder, serves a cell that installs a package and then imports it."""
        if path is not None or not self.refresh():
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
        return next(filter(None, specs), None)

    def _scan(self) -> list[tuple[str, str]]:
        found = []
        for folder in self._folders:
            try:
                names = os.listdir(folder)
            except OSError:
                continue
            found += [(folder, "")] + [(folder, name) for name in sorted(names) if name.endswith(".pth")]
        return found
