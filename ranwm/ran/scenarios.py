"""The scenarios that a command runs on: loading them, and what can run together."""

from collections.abc import Sequence
from pathlib import Path

from ransim_fast import InputError, Scenario
from ransim_fast.engine.config import engine_for
from ransim_fast.radio import links
from ranwm.ran.targets.hopeless import hopeless_slices
from ranwm.runtime import progress

BATCH_BYTES = 8 << 20  # of simulator state that one thread steps together


def load_scenarios(
    sources: Sequence[str | Scenario] | str | Path | Scenario, alike: bool = True
) -> list[Scenario]:
    """One scenario or several, checked before any work or output begins."""
    listed = [sources] if isinstance(sources, str | Path | Scenario) else sources
    scenarios = [Scenario.load(source) for source in listed]
    if not scenarios:
        raise InputError("name at least one scenario")
    for scenario in scenarios:
        require_within_limits(scenario)
        require_power_to_matter(scenario)
        if alike:
            require_alike(scenarios[0], scenario, f"scenario {scenarios[0].name}")
        for sentence in hopeless_slices(scenario):
            progress.warn(sentence)
    return scenarios


def require_within_limits(scenario: Scenario) -> None:
    try:
        engine_for(scenario)
    except InputError as error:
        raise InputError(f"scenario {scenario.name}: {error}") from None


def require_power_to_matter(scenario: Scenario) -> None:
    """On a flat link a controller would cut the power for free, and call that a saving."""
    worst, best = links.efficiency(scenario.radio, -40), links.best_efficiency(scenario.radio)
    if worst > 0.8 * best:
        raise InputError(
            f"scenario {scenario.name}: radio.link gives {worst:.3g} bit/s/Hz however weak the "
            'signal, so cutting the power would cost nothing. Write link = "lte" or "shannon", '
            "and set efficiency_scale to your measured rate over the simulated one; or begin the "
            "table with the SINR at which the link fails, such as [-5, 0]"
        )


def are_alike(scenarios: Sequence[Scenario]) -> bool:
    return all(_makeup(scenario) == _makeup(scenarios[0]) for scenario in scenarios)


def require_alike(own: Scenario, other: Scenario, owner: str) -> None:
    for (what, ours), theirs in zip(_makeup(own).items(), _makeup(other).values(), strict=True):
        if ours != theirs:
            raise InputError(f"{owner} has {what} {ours}, but scenario {other.name} has {theirs}")


def _makeup(scenario: Scenario) -> dict[str, str]:
    """Fields and their timing mean the same only under the same delay, period and slices."""
    slices = [
        f"{name} ({item.kind})"
        if item.kind == "full_buffer"
        else f"{name} ({item.kind}, {item.size_kbit:g} kbit at {item.rate_hz:g} Hz "
        f"within {item.deadline_s:g} s)"
        for name, item in scenario.slices.items()
    ]
    return {
        "a delay of": f"{scenario.control.delay_s:g} s",
        "a period of": f"{scenario.control.period_s:g} s",
        "the slices": ", ".join(slices),
    }


def batch_size(scenario: Scenario) -> int:
    return max(1, BATCH_BYTES // engine_for(scenario).state_bytes)
