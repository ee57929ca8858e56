"""The one error that means "the input was wrong", and helpers that word it."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """A mistake in a user's file, flag or argument. The message names the cause."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    known = list(known)
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
    return InputError(f"unknown {what} '{name}': {hint}")


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)
