"""What a scenario implies for its users: how their load drifts, they group, and they move."""

import math

from ransim_fast.scenario import STUDY_CELLS, TICKS_PER_S, Scenario, ticks


def drift_amplitude(scenario: Scenario) -> float:
    return scenario.users.load_log_sd * math.sqrt(2)


def announced_slice(scenario: Scenario) -> str | None:
    """The one that announced sessions are taken to join: the first of frames and drawn sessions."""
    drawn = {name: item for name, item in scenario.slices.items() if not (item.trace or item.users)}
    return next((name for name, item in drawn.items() if item.kind == "frames"), None)


def group_slice(scenario: Scenario) -> str | None:
    """None where there are no groups."""
    return announced_slice(scenario) if scenario.groups.count else None


def group_spacing_s(scenario: Scenario) -> float:
    return 120 * STUDY_CELLS / max(scenario.groups.count * scenario.cells, 1e-4)


def groups_within(scenario: Scenario, extra_s: float) -> int:
    """The most groups that can be running, or within `extra_s` of it, at once."""
    span_s = 1.25 * scenario.groups.duration_s + extra_s + 2
    return math.ceil(span_s / group_spacing_s(scenario)) + 1


def stride_m(scenario: Scenario) -> float:
    return scenario.users.speed_m_per_s * refresh_ticks(scenario) / TICKS_PER_S


def refresh_ticks(scenario: Scenario) -> int:
    """Between two strides of the users; 0 if they stand still."""
    users = scenario.users
    if not users.speed_m_per_s:
        return 0
    return max(1, ticks(min(users.refresh_m / users.speed_m_per_s, 1e5)))
