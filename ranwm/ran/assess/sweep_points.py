"""The scenarios of a sweep, from the words of `--vary`."""

import tomllib
from collections.abc import Sequence
from typing import Any

from ransim_fast import InputError, Scenario
from ransim_fast.errors import require_distinct, whole_number
from ranwm.ran.scenarios import load_scenarios

MAX_POINTS = 1000


def values_by_key(vary: Sequence[str] | str) -> dict[str, list[Any]]:
    listed = [text.partition("=") for text in ([vary] if isinstance(vary, str) else vary)]
    if not listed or not all(key.strip() and values.strip() for key, _, values in listed):
        raise InputError("write --vary KEY=V1,V2 without spaces, such as control.delay_s=0,1,3")
    require_distinct("key", [key.strip() for key, _, _ in listed])
    varied, count = {}, 1
    for key, _, text in listed:
        varied[key.strip()] = values = [
            _value(word.strip()) for word in text.split(",") if word.strip()
        ]
        if any(values.count(value) > 1 for value in values[:MAX_POINTS]):
            raise InputError(f"{key} is given a value twice; write decimals with a point")
        count *= len(values)
    whole_number("the number of combinations", count, 1, MAX_POINTS)
    return varied


def _value(word: str) -> Any:
    """As it would be read from a scenario file, except that text needs no quotes."""
    for spelling in (word, word.lower(), f"0{word}"):
        try:
            value = tomllib.loads(f"value = {spelling}")["value"]
        except tomllib.TOMLDecodeError:
            continue
        if isinstance(value, int | float | str):
            return value
    return word


def scenario_at(base: Scenario, point: dict[str, Any]) -> Scenario:
    label = ", ".join(f"{key}={value}" for key, value in point.items())
    try:
        return load_scenarios(base.replace(point | {"name": label}))[0]
    except InputError as error:
        raise InputError(f"with {label}: {error}") from None
