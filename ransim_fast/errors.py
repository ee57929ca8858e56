"""The one error that means "the input was wrong", and helpers that word it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral

RULE_RAISED, RULE_NOT_FINITE = 1, 2  # how a user's rule can fail, as the engine passes it on


class InputError(ValueError):
    """A mistake in a user's file, flag or argument. The message names the cause."""


@contextmanager
def blamed(file: object) -> Iterator[None]:
    """Puts a file's name before any message about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    known = list(known)
    by_lower = {own.lower(): own for own in known}
    close = get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f"did you mean '{by_lower[close[0]]}'?" if close else f"choose from {', '.join(known)}"
    return InputError(f"unknown {what} '{name}': {hint}")


def whole_number(name: str, value: object, low: int, high: int) -> int:
    # NumPy counts its spans of time as integers, but gives them no index.
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not (is_whole and isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    return int(value)


def require_distinct(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"the {what} name '{name}' is given twice")


def refuse_past(what: str, amount: float, limit: int) -> None:
    if amount > limit:
        raise InputError(f"this needs {amount:,.0f} {what}, past the limit of {limit:,}")
