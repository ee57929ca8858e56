"""Slices that no controller could serve, found before a run."""

import math

from ransim_fast.radio import links
from ransim_fast.scenario import STUDY_CELLS, Scenario
from ransim_fast.scenario.sections import Slice
from ransim_fast.scenario.sizes import relative_sizes


def hopeless_causes(scenario: Scenario) -> dict[str, str]:
    """By slice, why even the best link could never serve it on time, or to its target."""
    found = {}
    for name, item in scenario.slices.items():
        others = [other for key, other in scenario.slices.items() if key != name]
        is_lent = scenario.network.lend_idle_share
        held = sum(other.dedicated_share or 0 if is_lent else other.least_share for other in others)
        share = min(item.max_share, 1 - held)
        if cause := (_short_rate if item.kind == "full_buffer" else _late)(scenario, item, share):
            found[name] = cause
    return found


def _short_rate(scenario: Scenario, item: Slice, share: float) -> str | None:
    radio = scenario.radio
    best = share * radio.bandwidth_mhz * links.best_efficiency(radio) / (item.users or 1)
    if best >= item.size_mbit:
        return None
    return (
        f"can never reach its target of {item.target_mbit_per_s:g} Mbit/s: "
        f"on the best link, with {share:.0%} of the carrier, each user gets {best:.3g}"
    )


def _late(scenario: Scenario, item: Slice, share: float) -> str | None:
    if item.trace and item.trace.size:
        return None
    smallest = float(relative_sizes(item).min())
    least_s = links.least_latency_s(scenario.radio, smallest * item.size_mbit, share)
    parts = "the radio"
    if item.kind == "compute":
        cloud = scenario.cloud
        alone_s = smallest * cloud.job_s * STUDY_CELLS / scenario.cells + cloud.round_trip_s
        least_s += min(smallest * scenario.edge.job_s, alone_s)
        parts = 'the radio and a GPU (kind = "poisson" has no GPU)'
    if least_s > item.deadline_s:
        return (
            f"can never be on time: its deadline is {1e3 * item.deadline_s:g} ms, "
            f"and even its smallest job takes {1e3 * least_s:.3g} ms through {parts}"
        )
    timing = links.timing_of(scenario.radio)
    if item.target_on_time and timing.block_error_rate:
        tries = 1 + math.floor((item.deadline_s - least_s) / timing.retransmit_s)
        if (best := 1 - timing.block_error_rate**tries) < item.target_on_time:
            return (
                f"can never reach its target of {item.target_on_time:g} on time: its deadline "
                f"leaves room for {tries - 1} retransmissions, which gives {best:.5g} at best"
            )
    return None
