"""Finds a user's own object from `module:object` or `file.py:object`."""

import copyreg
import importlib
import importlib.util
import operator
import os
import re
import sys
import traceback
from functools import reduce
from pathlib import Path
from types import LazyImportType, ModuleType
from typing import Any

from ransim_fast.errors import InputError, unknown

REFERENCE = re.compile(r"(?P<module>.+\.py|(?!\.)[\w.]+):(?P<object>[^\W\d][\w.]*)")
_loaded: dict[str, ModuleType] = {}
# A function goes to another process with the globals that it names, and an unused `lazy import`
# among them cannot be pickled. It goes as what it stands for.
copyreg.pickle(LazyImportType, lambda name: (operator.getitem, ([name.resolve()], 0)))


class NotFound(InputError):
    """The code that a reference names cannot be had."""


def is_reference(source: object) -> bool:
    """A folder whose name has a colon in it stays a folder."""
    return (
        isinstance(source, str) and bool(REFERENCE.fullmatch(source)) and not os.path.isdir(source)
    )


def load_object(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    module = _import(place)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [key for key in vars(module) if not key.startswith("_")]
        raise NotFound(unknown(f"object in {place}", name, own)) from None


def load_instance(reference: str) -> Any:
    """The object itself, or for a class or function, what it gives when called."""
    found = load_object(reference)
    try:
        return found() if isinstance(found, type) or hasattr(found, "__code__") else found
    except Exception as error:
        raise InputError(f"{reference}() failed: {describe_failure(error)}") from error


def require_members(found: object, names: tuple[str, ...], what: str) -> None:
    if missing := [name for name in names if not hasattr(found, name)]:
        raise InputError(f"{what}: it lacks {', '.join(missing)}")


def loaded_modules() -> list[ModuleType]:
    return [module for name, module in _loaded.items() if sys.modules.get(name) is module]


def describe_failure(error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name and f.line]
    own = [f for f in frames if "site-packages" not in f.filename and f.filename != __file__]
    own = [f for f in own if not f.filename.startswith(os.path.dirname(os.__file__))]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"


def _import(place: str) -> ModuleType:
    """Its folder, or the working one, goes on the search path, as when Python runs a script."""
    path = Path(place).expanduser().resolve() if place.endswith(".py") else None
    if path and not path.is_file():
        raise NotFound(f"there is no file {place}")
    if (folder := str(path.parent if path else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    try:
        importlib.invalidate_caches()
        module = _run_file(path) if path else importlib.import_module(place)
    except Exception as error:
        raise NotFound(f"cannot import {place}: {describe_failure(error)}") from error
    _loaded[module.__name__] = module
    return module


def _run_file(path: Path) -> ModuleType:
    name = path.stem
    while name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path):
        name += "_"  # another module has this name
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
