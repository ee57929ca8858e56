"""Compiles a user's rule with Numba into the C function that the engine calls."""

import math
import re
import threading
from collections.abc import Callable
from functools import cache
from types import LazyImportType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import carray, types

from ransim_fast._core.engine import SIZES, rule_records
from ransim_fast.errors import RULE_NOT_FINITE, RULE_RAISED, InputError
from ransim_fast.fields import MIN_POWER_DB

MEMORY = SIZES["rule_memory"]
_compiling = threading.Lock()


class Setting(NamedTuple):
    """What a rule may know of the scenario. Arrays have an entry for each slice."""

    kind: np.ndarray
    nominal_mbit_per_s: np.ndarray
    bandwidth_mhz: float
    round_trip_s: float


class Measured(NamedTuple):
    """What a rule sees of its cell after a tick."""

    arrival_mbit_per_s: np.ndarray
    announced_mbit_per_s: np.ndarray
    queue_mbit: np.ndarray
    spectral_efficiency: float
    utilization: float
    edge_wait_s: float
    cloud_wait_s: float


def _type_as_read_only(context: Any, array: Any) -> Any:
    """The same array under a type that a rule cannot write through."""

    def same(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        target.nrt.incref(builder, array, values[0])
        return values[0]

    return types.Array(array.dtype, 1, "C", readonly=True)(array), same


_read_only: Any = numba.extending.intrinsic(_type_as_read_only)


def compiled_address(name: str, function: Callable[..., Any], parameters: int) -> int:
    with _compiling:
        try:
            return _compile(function, parameters).address
        except Exception as error:  # Numba's errors have no common class
            raise InputError(f"Numba cannot compile the rule {name}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """The first lines of Numba's account, and the place in the user's file."""
    lines = [line.strip() for line in re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()]
    said = [line for line in lines if line and not line.startswith(("Failed in", "During:"))]
    places = [line for line in said if line.startswith('File "') and "compiler.py" not in line]
    account = [line for line in said[:2] if not line.startswith('File "')]
    return " ".join([*account, *places[:1]]) + (
        " A rule is rule(theta, setting, measured, memory, share) -> (offload, power_db)."
    )


@cache
def _compile(function: Callable[..., Any], parameters: int) -> Any:
    for name in function.__code__.co_names:  # Numba reads globals without resolving lazy imports
        if isinstance(found := function.__globals__.get(name), LazyImportType):
            function.__globals__[name] = found.resolve()
    rule = numba.njit(boundscheck=True, error_model="numpy", forceinline=True)(function)
    floats = types.CPointer(types.float32)
    setting, measured, command = (types.CPointer(numba.from_dtype(d)) for d in rule_records())

    @numba.cfunc(types.intc(floats, setting, measured, floats, command), error_model="numpy")
    def call(theta: Any, setting_at: Any, measured_at: Any, memory: Any, command_at: Any) -> int:
        given, now = carray(setting_at, 1)[0], carray(measured_at, 1)[0]
        out, slices = carray(command_at, 1)[0], given.slices
        share = out.share[:slices]
        for s in range(slices):
            share[s] = 0
        try:
            offload, power_db = rule(
                _read_only(carray(theta, parameters)),
                Setting(
                    _read_only(given.kind[:slices]),
                    _read_only(given.nominal_mbit_per_s[:slices]),
                    given.bandwidth_mhz,
                    given.round_trip_s,
                ),
                Measured(
                    _read_only(now.arrival_mbit_per_s[:slices]),
                    _read_only(now.announced_mbit_per_s[:slices]),
                    _read_only(now.queue_mbit[:slices]),
                    now.spectral_efficiency,
                    now.utilization,
                    now.edge_wait_s,
                    now.cloud_wait_s,
                ),
                carray(memory, MEMORY),
                share,
            )
        except Exception:
            return RULE_RAISED

        # A command is held to what a cell can do.
        total, everything = np.float32(0), offload + power_db
        for s in range(slices):
            everything += share[s]
            share[s] = max(share[s], np.float32(0))
            total += share[s]
        if not math.isfinite(everything + total):
            return RULE_NOT_FINITE
        if total > 1:
            for s in range(slices):
                share[s] /= total
        out.offload = min(max(offload, 0), 1)
        out.power_db = min(max(power_db, MIN_POWER_DB), 0)
        return 0

    return call
