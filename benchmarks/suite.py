"""causal-any against the best built-in rule, each retuned, on scenarios that it never trained on.

    python benchmarks/suite.py FOLDER tune | compare | validate | adapt  [SCENARIO ...]

Each stage resumes, and `compare` needs `tune`. The Azure scenario needs RANWM_PUBLIC_DATA.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np

from ransim_fast import Scenario
from ransim_fast.rules import RULES
from ranwm.adapt import adapt
from ranwm.evaluate import evaluate
from ranwm.reporting.statistics import paired_gain
from ranwm.runtime import files, jobs
from ranwm.tune import tune
from ranwm.validate import validate

ROOT = Path(__file__).parents[1]
TEST_CELLS = 120  # a scenario has as many test episodes as make so many cells
TUNING_CELLS = 75
TOLERANCE = 0.01  # of a target


def suite():
    files = sorted((ROOT / "benchmarks" / "suite").glob("*.toml"))
    files += [ROOT / "examples" / f"{name}.toml" for name in ("busy", "street")]
    scenarios = [Scenario.load(source) for source in ["coloran", "factory", *files]]
    if public := os.environ.get("RANWM_PUBLIC_DATA"):
        trace = {"file": f"{public}/azure-llm/AzureLLMInferenceTrace_code.csv", "copies": 3}
        trace |= {"time": "TIMESTAMP", "size": "ContextTokens", "size_unit_kbit": 0.488}
        changes = {"name": "azure", "slices.ai.load": 0.909, "slices.ai.trace": trace}
        scenarios.append(Scenario.load("nominal").replace(changes))
    return {scenario.name: scenario for scenario in scenarios}


def saved(path, work):
    if not path.exists():
        files.write_json(path, work())
    return json.loads(path.read_text())


def tune_rules(scenario, folder, options):
    if all(item.users for item in scenario.slices.values()):  # the load never changes
        scenario = scenario.replace(control={"episode_s": 30})
    episodes = max(9, TUNING_CELLS // scenario.cells)
    for rule in RULES:
        size = {"episodes": episodes, "generations": None if rule == "needs" else 16}
        jobs.stage(tune, folder / rule, rule=rule, scenario=[scenario], **size)


def rows_of(scenario, controllers, **options):
    episodes = max(12, TEST_CELLS // scenario.cells)
    return evaluate(controllers, [scenario], episodes, **options)["controllers"]


def shortfall(row):
    """Of the target that is furthest from being met, as a share of it."""
    return max([1 - (sla["achieved"] or 0) / sla["target"] for sla in row["sla"].values()] + [0])


def best_rule(scenario, folder):
    """The cheapest that keeps the targets. Picking it on the test episodes favours it."""
    rules = {rule: folder / rule for rule in RULES}
    rows = saved(folder / "rules.json", lambda: rows_of(scenario, rules))
    keeping = [rule for rule in rows if shortfall(rows[rule]) <= TOLERANCE]
    name = min(keeping or rows, key=lambda rule: rows[rule]["cost"])
    return name, rows[name]


def gain(row, reference):
    return paired_gain(np.array(row["episode_costs"]), np.array(reference["episode_costs"]))


def shown(row, reference):
    mean, (low, high) = gain(row, reference)
    return f"{100 * mean:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def ours(scenario, folder, options):
    path = folder / f"{Path(options.model).name}.json"
    return saved(path, lambda: rows_of(scenario, {"ours": options.model}))["ours"]


def compare(scenario, folder, options):
    (rule, theirs), own = best_rule(scenario, folder), ours(scenario, folder, options)
    on_time = [
        f"{theirs['on_time'][name]:.3f} → {rate:.3f}"
        for name, rate in own["on_time"].items()
        if rate is not None
    ]
    cells = [f"`{rule}`", f"{theirs['cost']:.2f}", shown(own, theirs)]
    print("|", " | ".join([scenario.name, *cells]), end="")
    print(
        " |",
        ", ".join(on_time),
        "|",
        f"handed over {own['handed_over']:.3f}" * bool(own["handed_over"]),
    )
    for name, sla in own["sla"].items():
        both = [
            f"{of['achieved']:.4g} | {of['violations']:.3f}" for of in (theirs["sla"][name], sla)
        ]
        print(f"    | {scenario.name}, {name} | {sla['target']:g} | {' | '.join(both)} |")
    return [gain(own, theirs)[0]]


def check_forecasts(scenario, folder, options):
    def work():
        sizes = {"episodes": 2, "states": 4, "plans": 16, "futures": 8}
        return validate({"ours": options.model}, scenario, **sizes)["controllers"]["ours"]

    row = saved(folder / f"{Path(options.model).name}-forecasts.json", work)
    scores = [row[key] for key in ("coverage90", "rank_correlation", "crps_skill")]
    print(scenario.name, np.round(scores, 3))
    return scores


def try_adapting(scenario, folder, options):
    out, effort = folder / f"adapted-{options.minutes:g}", {"minutes": options.minutes}
    jobs.stage(adapt, out, scenario=scenario, start_from=options.model, **effort)
    row = saved(folder / f"{out.name}.json", lambda: rows_of(scenario, {"ours": out}))
    before, (_, rule) = ours(scenario, folder, options), best_rule(scenario, folder)
    print(f"| {scenario.name} | {shown(row['ours'], before)} | {shown(row['ours'], rule)} |")
    return [gain(row["ours"], before)[0], gain(row["ours"], rule)[0]]


STAGES = {
    "tune": tune_rules,
    "compare": compare,
    "validate": check_forecasts,
    "adapt": try_adapting,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--model", default="causal-any")
    parser.add_argument("--minutes", type=float, default=3, help="of each adapt")
    options, scenarios, results = parser.parse_intermixed_args(), suite(), []
    for name in options.scenarios or scenarios:
        (options.folder / name).mkdir(parents=True, exist_ok=True)
        results.append(STAGES[options.stage](scenarios[name], options.folder / name, options))
    if options.stage != "tune":
        for label, pool in (("mean", np.mean), ("least", np.min), ("most", np.max)):
            print(label, pool(results, axis=0).round(3))
