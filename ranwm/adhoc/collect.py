"""Simulate ad hoc episodes into a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ransim_fast.errors import refuse_past
from ranwm.adhoc.compiling import noting_compilation
from ranwm.reporting.terminal import show_data_set as show
from ranwm.runtime import locks, seeds
from ranwm.runtime.jobs import Job
from ranwm.runtime.shards import MAX_EPISODE_BYTES, Shard, digest, write_dataset
lazy from ransim_fast.adhoc import PHYSICS_VERSION
lazy from ransim_fast.adhoc.selection import select_scenarios
lazy from ranwm.adhoc.training import behaviour, recordings

__all__ = ["collect", "show"]


@noting_compilation
@locks.holding
def collect(
    episodes: int,
    out: Path,
    scenario: Sequence[str] = (),
    trace: Path | None = None,
    nodes: int | None = None,
    range_m: float | None = None,
    duration_s: int | None = None,
    seed: int = seeds.TRAINING,
    threads: int | None = None,
    cluster: str | None = None,
    trace_units: str | None = None,
) -> dict[str, Any]:
    """Simulate episodes under a mix of policies, with noise, and store them.

    Args:
        episodes: How many.
        out: A new or empty folder, or that of the same command interrupted.
        scenario: Presets or TOML files, which take turns. If unset, random ones of 50 nodes.
        trace: An ns-2, BonnMotion, SUMO FCD or CSV file of the nodes' positions.
        nodes: Another number of nodes, at the same density.
        range_m: Another radio range.
        duration_s: Another cap on the rounds; for a trace, its last move if unset.
        seed: Of the first episode.
        threads: Every core if unset. The result does not depend on it.
        cluster: The address of a Dask scheduler, to run on its workers.
        trace_units: The trace's units of length and time, such as km,ms; checked if unset.
    """
    job = Job("adhoc collect", locals())
    all_seeds = seeds.episode_seeds(seed, episodes)
    sources: Sequence[Any] = scenario or (
        ["manet"] if trace else [behaviour.training_scenario(s) for s in all_seeds]
    )
    scenarios, followed = select_scenarios(sources, trace, nodes, range_m, duration_s, trace_units)
    scenarios = scenarios[:episodes]
    savings_share = 0 if scenario or trace else behaviour.SAVINGS_SHARE
    for each in scenarios:
        episode_bytes = 48 * each.nodes * each.max_rounds
        refuse_past("bytes of data for one episode", episode_bytes, MAX_EPISODE_BYTES)
    settings = {
        "physics_version": PHYSICS_VERSION,
        "seeds": [[all_seeds.start, all_seeds.stop]],
        "scenarios": [each.to_dict() for each in scenarios],
        "trace_digest": followed and digest([followed.position_m, followed.present]),
        "fields": recordings.ARRAYS,
    }
    shards = [
        Shard(job.folder, i, scenarios[i % len(scenarios)], all_seeds[i : i + 1])
        for i in range(episodes)
    ]
    return write_dataset(
        job,
        recordings.KIND,
        settings,
        shards,
        recordings.ARRAYS,
        lambda shard: behaviour.record(shard.scenario, shard.seeds[0], followed, savings_share),
        cluster,
    )
