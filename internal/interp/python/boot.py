"""Paddock's interpreter: loads a kernel from the first line of standard input."""

import sys

if sys.version_info < (3, 8):
    sys.exit("this is Python " + sys.version.split()[0])
# A json.py in the working folder must not stand in for what the kernel imports.
sys.path[:] = [folder for folder in sys.path if folder]

import json
import os
from importlib.machinery import ModuleSpec
from types import ModuleType

requests = os.fdopen(os.dup(0), "rb")
settings = json.loads(requests.readline())


class Embedded:
    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        return ModuleSpec(name, self) if name.startswith("paddock_") and name in settings["modules"] else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(settings["modules"][module.__name__], "<" + module.__name__ + ">", "exec"), vars(module))


sys.meta_path.insert(0, Embedded())
__import__(sys.argv.pop()).main(requests, settings)
