"""The scenarios that a command runs on: loading them, and what can run together."""

from collections.abc import Sequence
from pathlib import Path

from ransim_fast import InputError, Scenario
from ransim_fast.engine_config import engine_for

BATCH_BYTES = 8 << 20  # of simulator state that one thread steps together


def load_scenarios(sources: Sequence[str | Scenario] | str | Path | Scenario) -> list[Scenario]:
    """One scenario or several, checked against the limits before any work or output begins."""
    listed = [sources] if isinstance(sources, str | Path | Scenario) else sources
    scenarios = [Scenario.load(source) for source in listed]
    if not scenarios:
        raise InputError("name at least one scenario")
    for scenario in scenarios:
        try:
            engine_for(scenario)
        except InputError as error:
            raise InputError(f"scenario {scenario.name}: {error}") from None
        require_alike(scenarios[0], scenario, f"scenario {scenarios[0].name}")
    return scenarios


def require_alike(own: Scenario, other: Scenario, owner: str) -> None:
    """Fields and their timing mean the same only under the same slices and delay."""

    def slices(scenario: Scenario) -> str:
        return ", ".join(
            f"{name} ({item.kind}, {item.size_kbit:g} kbit at {item.rate_hz:g} Hz "
            f"within {item.deadline_s:g} s)"
            for name, item in scenario.slices.items()
        )

    if own.control.delay_s != other.control.delay_s:
        raise InputError(
            f"{owner} has a delay of {own.control.delay_s:g} s, "
            f"but scenario {other.name} has {other.control.delay_s:g} s"
        )
    if slices(own) != slices(other):
        raise InputError(
            f"{owner} has the slices {slices(own)}, but scenario {other.name} has {slices(other)}"
        )


def batch_size(scenario: Scenario) -> int:
    return max(1, BATCH_BYTES // engine_for(scenario).state_bytes)
