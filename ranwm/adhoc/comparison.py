"""From each episode's metrics to ratios, means, intervals and marks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ranwm.reporting.statistics import linearised_ratio, mean_interval
from ranwm.runtime import seeds
lazy from ransim_fast.adhoc.classics import CLASSICS

CONNECTED = 0.82  # the connectivity from which a classic counts as keeping the network served
SAME_COVERAGE = 0.01  # a classic may fall this short, and still count as reaching a coverage
ByEpisode = dict[str, np.ndarray]


def marks(policy: Any, scenarios: Sequence[Any], paired: range) -> dict[str, bool]:
    was_tuned_for = getattr(policy, "was_tuned_for", lambda scenario: True)
    return {
        "untuned": not all(map(was_tuned_for, scenarios)),
        "seen_seeds": seeds.overlap(paired, getattr(policy, "seen_seeds", ())),
    }


def add_ratios(
    by_policy: Mapping[str, ByEpisode], asked: float | None, bound: np.ndarray | None
) -> None:
    """Against whichever rivals were run. Each ratio's mean over episodes is a ratio of means."""

    def classics(connectivity: float) -> list[ByEpisode]:
        runs = [run for name, run in by_policy.items() if name in CLASSICS]
        return [run for run in runs if run["connectivity"].mean() >= connectivity]

    greedy, lowest_id = by_policy.get("greedy"), by_policy.get("lowest-id")
    # A ratio to a lifetime that was cut off is not even a bound.
    ended = [lowest_id] if lowest_id and not lowest_id["first_death_cut_off"].any() else []
    rivals_of = {
        "over_best_classic": classics(0),
        "over_best_connected_classic": classics(CONNECTED),
        "over_best_classic_at_coverage": classics(asked - SAME_COVERAGE) if asked else [],
        "over_greedy": [greedy] if greedy else [],
        "over_bound": [] if bound is None else [{"served_rounds": bound}],
        "first_death_over_lowest_id": ended,
    }
    for key, rivals in rivals_of.items():
        metric = "first_death" if key.startswith("first_death") else "served_rounds"
        best = max((run[metric] for run in rivals), key=np.mean, default=np.zeros(1))
        for run in by_policy.values() if best.any() else ():
            run[key] = linearised_ratio(run[metric], best)


def summarise(runs: Sequence[ByEpisode]) -> dict[str, Any]:
    """Means over scenarios. A seed, averaged over them, is the unit of the intervals."""
    keys = [key for key in runs[0] if all(key in run for run in runs)]
    by_seed = {key: np.mean([run[key] for run in runs], axis=0) for key in keys}
    return {key: float(values.mean()) for key, values in by_seed.items()} | {
        "lowest_connectivity": min(float(run["connectivity"].mean()) for run in runs),
        "highest_worst_unserved": max(float(run["worst_unserved"].max()) for run in runs),
        "episode_served_rounds": by_seed["served_rounds"].tolist(),
        "ci95": {key: mean_interval(values) for key, values in by_seed.items()},
    }
