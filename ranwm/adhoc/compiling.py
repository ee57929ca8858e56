"""Tells the user while Numba compiles, which it does on the first use after installing."""

from collections.abc import Callable
from contextvars import copy_context
from functools import wraps
from typing import Any

lazy from numba.core import event

from ranwm.runtime import progress


def noting_compilation[**Arguments, Result](
    verb: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    @wraps(verb)
    def noted(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        caller, modules = copy_context(), set()  # any thread may compile, one at a time

        class Listener(event.Listener):
            def on_start(self, started: Any) -> None:
                module = started.data["dispatcher"].py_func.__module__
                if module.startswith("ransim_fast.") and module not in modules:
                    modules.add(module)
                    caller.run(progress.note, f"compiling {module}, on first use only")

            def on_end(self, ended: Any) -> None:
                pass

        with event.install_listener("numba:compile", Listener()):
            return verb(*positional, **named)

    return noted
