"""How well a model ranks plans by their cost."""

from typing import Any

import numpy as np

from ransim_fast import History, Scenario
from ranwm.ran.assess.probes import Probes
from ranwm.ran.control.controller import disclosed
from ranwm.ran.control.planner import Planner
from ranwm.reporting import forecast_metrics
from ranwm.runtime import seeds
from ranwm.runtime.parallel.local import Workers

PLOTTED_PLANS = 400


def ranking_scores(
    planner: Planner, scenario: Scenario, probes: Probes, pool: Workers
) -> dict[str, Any]:
    def predicted_costs(episode: int) -> np.ndarray:
        history = History(*(past[episode, probes.ranked_steps] for past in probes.histories))
        context = planner.model.encode(disclosed(scenario), history)
        costs = planner.model.plan_costs(context, probes.plans[episode]).sum(-1).mean(0)
        return np.nan_to_num(costs, nan=1e30)

    true = probes.true_costs
    predicted = np.stack(pool.tracked("ranking plans", predicted_costs, range(len(true))))
    plotted = seeds.generator("plotted").permutation(true.size)[:PLOTTED_PLANS]
    picked = np.take_along_axis(true, predicted.argmin(-1)[..., None], axis=-1)[..., 0]
    return {
        "rank_correlation": float(forecast_metrics.rank_correlation(predicted, true).mean()),
        "regret": float((picked - true.min(-1)).mean()),
        "regret_of_chance": float((true.mean(-1) - true.min(-1)).mean()),
        "plan_costs": {
            label: (costs - costs.mean(-1, keepdims=True)).ravel()[plotted].round(4).tolist()
            for label, costs in (("true", true), ("predicted", predicted.astype(float)))
        },
    }
