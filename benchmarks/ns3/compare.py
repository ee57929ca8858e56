"""Holds our simulator to ns-3, on one thread, and prints the tables of docs/results/ns3.md.

python benchmarks/ns3/compare.py FOLDER [link] [agreement] [ranking] [speed]

FOLDER keeps ns-3's episodes, so that a second run repeats only our side. `agreement` also redraws
docs/results/ns3-latency.svg. A first run of all four takes about ten CPU minutes.
"""

import hashlib
import resource
import sys
import time
from dataclasses import fields
from pathlib import Path

import msgspec
import numpy as np
from scipy.stats import spearmanr

from ransim_fast import Rule, Scenario, Simulator
from ransim_fast.radio import links
from ransim_fast.scenario import WARMUP_S
from ranwm.ran.assess.summary import episode_costs, summarise
from ranwm.ran.control.fixed import Fixed
from ranwm.ran.episodes import Episodes, joined, run_episodes
from ranwm.ran.latency import CURVE_PERCENTS, LatencyHistogram
from ranwm.ran.ns3.build import program
from ranwm.ran.ns3.episodes import run_episode
from ranwm.ran.ns3.process import Process, SliceSettings
from ranwm.reporting import figures, vector
from ranwm.runtime.files import atomic

HERE = Path(__file__).parent
HELD_OUT = {path.stem: Scenario.load(path) for path in sorted(HERE.glob("held_out/*.toml"))}
HELD_OUT = dict(sorted(HELD_OUT.items(), key=lambda pair: pair[1].cells))
NEEDS = Fixed("needs")
SEEDS = range(100, 105)
RANKED, SETTINGS, RANKING_SEEDS = ("weak_cell", "street"), 12, range(100, 102)
PLOTTED = ("overload", "crowd", "seven_busy")
LIMITS = {"mbit_per_s": 0.1, "on_time": 0.05, "median": 0.25}
ARRAYS = [field.name for field in fields(Episodes) if field.name not in ("scenario", "latency")]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def stored_episode(folder, controller, scenario, seed):
    asked = msgspec.json.encode([scenario, controller.theta_for(scenario).tolist(), seed])
    path = folder / f"{scenario.name}-{hashlib.sha256(asked).hexdigest()[:12]}.npz"
    if not path.exists():
        run = run_episode(controller, scenario, seed)
        with atomic(path) as file:
            arrays = {name: getattr(run, name) for name in ARRAYS}
            np.savez_compressed(file, counts=run.latency.counts, **arrays)
    with np.load(path) as stored:
        latency = LatencyHistogram(scenario)
        latency.counts = stored["counts"]
        return Episodes(scenario, latency=latency, **{name: stored[name] for name in ARRAYS})


def on_both(folder, controller, scenario, seeds):
    """The rows that `evaluate` gives on ns-3, and on our simulator."""
    theirs = joined([stored_episode(folder, controller, scenario, s) for s in seeds], scenario)
    ours = run_episodes(controller, scenario, seeds, threads=1, record_latency=True)
    return [summarise(controller, [run], episode_costs([run]), seeds) for run in (theirs, ours)]


def link(folder):
    """One user with a full buffer, at the middle of each of our steps."""
    widths = (5, 10, 15, 20)
    header("SNR, dB", *(f"{mhz} MHz: ns-3, ours" for mhz in widths), "Blocks lost")
    starts = np.array([from_db for from_db, _ in links.LTE_STEPS])
    for snr_db in [starts[0] - 1, *(starts[:-1] + starts[1:]) / 2, starts[-1] + 1]:
        cells, blocks, lost = [], 0, 0
        for mhz in widths:
            with Process(program(), links.LTE_PRBS[mhz], False, 0, [1], [SliceSettings()]) as ns3:
                ns3.tell("command", 0, 0, 1)
                ns3.tell("place", 0, 0, 1, snr_db)
                ns3.run(200)
                (ue,) = ns3.run(1000).ues
            radio = HELD_OUT["small_cell"].replace(radio={"bandwidth_mhz": mhz}).radio
            ours = mhz * links.efficiency(radio, snr_db)
            cells.append(f"{ue['filler_bytes'] * 8e-6:.2f}, {ours:.2f}")
            blocks, lost = blocks + ue["blocks"], lost + ue["retransmissions"]
        row(f"{snr_db:.1f}", *cells, f"{lost / max(blocks, 1):.2%}")


def agreement(folder):
    header("Scenario", "Slice", "Mbit/s", "On time", "Median, ms", "99th percentile, ms")
    gaps, plots = {key: [] for key in LIMITS}, []

    def cell(key, theirs, ours, digits):
        if theirs is None:
            return ""
        gaps[key].append(abs(ours - theirs if key == "on_time" else ours / theirs - 1))
        mark = "**" * (gaps[key][-1] > LIMITS[key])
        return f"{mark}{theirs:.{digits}f}, {ours:.{digits}f}{mark}"

    for name, scenario in HELD_OUT.items():
        both = on_both(folder, NEEDS, scenario, SEEDS)
        for index, own in enumerate(scenario.slices):
            tails = [side["latency_ms"][own]["p99"] for side in both]
            row(
                f"`{name}`" * (index == 0),
                own,
                cell("mbit_per_s", *(side["mbit_per_s"][own] for side in both), 3),
                cell("on_time", *(side["on_time"][own] for side in both), 3),
                cell("median", *(side["latency_ms"][own]["p50"] for side in both), 1),
                ", ".join(f"{ms:.0f}" for ms in tails if ms),
            )
        if name in PLOTTED:
            plots.append(latency_figure(name, both))
    print()
    for key, found in gaps.items():
        inside = sum(gap <= LIMITS[key] for gap in found)
        print(
            f"{key}: {inside} of {len(found)} within {LIMITS[key]}; "
            f"median gap {np.median(found):.3f}, largest {max(found):.3f}"
        )
    (HERE.parents[1] / "docs/results/ns3-latency.svg").write_bytes(vector.drawn(plots, "svg"))


def latency_figure(name, both):
    series = []
    for index, own in enumerate(both[0]["latency_curve_ms"]):
        for pattern, (network, side) in enumerate(zip(("ns-3", "ours"), both, strict=True)):
            shares = [percent / 100 for percent in CURVE_PERCENTS]
            line = figures.Series(f"{own}, {network}", side["latency_curve_ms"][own], shares)
            series.append(figures.styled(line, index, pattern))
    x = figures.log_axis("latency, ms", [ms for line in series for ms in line.x if ms])
    return figures.Figure(name, x, figures.Axis("share of jobs", True, range=(0, 1)), series)


def ranking(folder):
    """Settings are drawn uniformly from the rule's whole range."""
    header("Scenario", "Spearman", "Cost on ns-3", "Our best's place there")
    for name in RANKED:
        scenario = HELD_OUT[name]
        rule = Rule.named(NEEDS.rule, scenario)
        thetas = rule.from_unit(np.random.default_rng(0).random((SETTINGS, rule.size)))
        rows = [on_both(folder, Fixed(rule.name, t), scenario, RANKING_SEEDS) for t in thetas]
        theirs, ours = np.array([[side["cost"] for side in both] for both in rows]).T
        row(
            f"`{name}`",
            f"{spearmanr(theirs, ours).statistic:.3f}",
            f"{theirs.min():.2f} to {theirs.max():.2f}",
            1 + (theirs < theirs[ours.argmin()]).sum(),
        )


def speed(folder):
    """Simulated seconds for each CPU second, warm-up included. ns-3's is its own process alone."""

    def children_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    header("Scenario", "ns-3", "Ours", "Ratio")
    program()
    ratios, episodes = [], 200
    for name, scenario in HELD_OUT.items():
        simulated_s = WARMUP_S + scenario.control.episode_s
        start_s = children_s()
        run_episode(NEEDS, scenario, SEEDS[0])
        theirs = simulated_s / (children_s() - start_s)
        thetas = np.tile(NEEDS.theta_for(scenario), (episodes, scenario.episode_steps, 1))
        start_s = time.process_time()
        Simulator(scenario, range(episodes), NEEDS.rule).run(thetas)
        ours = episodes * simulated_s / (time.process_time() - start_s)
        ratios.append(ours / theirs)
        row(f"`{name}`", f"{theirs:.1f}", f"{ours:,.0f}", f"{ratios[-1]:,.0f}")
    print(f"\ngeometric mean {np.exp(np.log(ratios).mean()):,.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (link, agreement, ranking, speed)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
