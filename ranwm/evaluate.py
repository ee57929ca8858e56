"""Compare controllers on paired seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ransim_fast.errors import require_distinct, unknown
from ranwm import cli
from ranwm.cli.arguments import Named, Scenarios
from ranwm.ran.assess.summary import episode_costs, summarise
from ranwm.ran.assess.timing import time_decisions
from ranwm.ran.control import briefing
from ranwm.ran.control.hiding import hidden_fields, hiding
from ranwm.ran.controllers import DEFAULT, load_controllers
from ranwm.ran.episodes import run_pairs
from ranwm.ran.reports.evaluation import of_evaluation
from ranwm.ran.reports.glossary import description_of
from ranwm.ran.reports.printing import print_evaluation
from ranwm.ran.reports.slices import deadlines_ms
from ranwm.ran.scenarios import load_scenarios
from ranwm.ran.targets.hopeless import hopeless_slices
from ranwm.reporting.exports import exporting
from ranwm.reporting.marks import marks_of
from ranwm.reporting.report import changed
from ranwm.runtime import seeds
from ranwm.runtime.parallel import workers
lazy from ranwm.ran.ns3 import episodes as on_ns3


@exporting(of_evaluation)
def evaluate(
    controllers: Named = ("needs", DEFAULT),
    scenario: Scenarios = ("nominal",),
    episodes: int = 20,
    seed: int = seeds.EVALUATION,
    samples: int | None = None,
    iterations: int | None = None,
    report: Path | None = None,
    csv: Path | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    table: Path | None = None,
    hide: Sequence[str] = (),
    gnb_only: bool = False,
    network: str = "simulator",
) -> dict[str, Any]:
    """Run controllers on the same seeds, and give each one's gain over the first.

    Args:
        controllers: Shipped names, folders, or your own as module:object.
        scenario: Presets or TOML files. Several are reported one by one, and pooled.
        episodes: For each scenario.
        seed: Of the first episode.
        samples: Of every planner's search, in place of its own.
        iterations: Likewise.
        report: A new file for the figures: .html, .pdf or .svg.
        table: A new file for the tables: .tex or .md.
        csv: A new file for the numbers, one to a row.
        threads: Every core if unset.
        cluster: The address of a Dask scheduler, to run on its workers.
        hide: Fields that controllers get as NaN, such as xr.late, or late for every slice.
        gnb_only: Hide every field that a real base station does not report.
        network: What serves the traffic: simulator, or ns3 for ns-3's LTE, which is far slower.
    """
    loaded = load_controllers(controllers, samples, iterations)
    scenarios, paired = load_scenarios(scenario, alike=False), seeds.episode_seeds(seed, episodes)
    require_distinct("scenario", [scene.name for scene in scenarios])
    hidden = hidden_fields(scenarios, hide, gnb_only)
    if network == "ns3":
        on_ns3.check(list(loaded.values()), scenarios)
    elif network != "simulator":
        raise unknown("network", network, ["simulator", "ns3"])
    decision_ms = {}
    for name, controller in loaded.items():
        for scene in scenarios:  # refuse a misfit before the long part
            briefing.start(controller, scene, paired[:1])
        decision_ms[name] = time_decisions(
            hiding(controller, scenarios[0], hidden), scenarios[0], seed
        )
    with workers(threads, cluster) as pool:
        pairs = [(hiding(own, s, hidden), s) for own in loaded.values() for s in scenarios]
        in_order = iter(
            on_ns3.run_pairs(pairs, paired, pool)
            if network == "ns3"
            else run_pairs(pairs, paired, pool, record_latency=True)
        )
    runs = {name: [next(in_order) for _ in scenarios] for name in loaded}

    def summary(scenes: slice) -> dict[str, Any]:
        reference = episode_costs(next(iter(runs.values()))[scenes])
        rows = {
            name: summarise(loaded[name], runs[name][scenes], reference, paired) for name in loaded
        }
        for name, row in rows.items():
            row["shown"] = _shown(hide, gnb_only) if loaded[name].reads_observations else None
            row |= {"marks": list(marks_of(row).values()), "decision_ms": decision_ms[name]}
        return {
            "scenario": " + ".join(s.name for s in scenarios[scenes]),
            "controllers": rows,
            "deadlines_ms": deadlines_ms(scenarios[scenes]),
        }

    result: dict[str, Any] = {
        "episodes": episodes,
        "seed": seed,
        "network": network,
        "hidden": hidden,
        "changed": changed(samples=samples, iterations=iterations),
    }
    result |= summary(slice(None))
    if len(scenarios) > 1:
        result["scenarios"] = {s.name: summary(slice(i, i + 1)) for i, s in enumerate(scenarios)}
    result["descriptions"] = {name: description_of(own) for name, own in loaded.items()}
    result["hopeless"] = [*hopeless_slices(scene) for scene in scenarios]
    return result


def _shown(hide: Sequence[str], gnb_only: bool) -> str | None:
    """What a controller was shown, in few words."""
    named = hide if isinstance(hide, str) else ", ".join(hide)
    if gnb_only:
        return "only the fields that a gNB reports" + f", less {named}" * bool(named)
    return f"all fields but {named}" if named else None


def show(result: dict[str, Any]) -> None:
    print_evaluation(result)


if __name__ == "__main__":
    cli.run(evaluate, show)
