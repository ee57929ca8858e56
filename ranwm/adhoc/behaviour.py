"""The varied scenarios and noisy policies that offline data comes from."""

import math
from dataclasses import dataclass

import numpy as np

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.classics import CLASSICS, Elector, Greedy
from ransim_fast.adhoc.traces import Trace
from ranwm.adhoc.sequences import ARRAYS
from ranwm.runtime.seeds import generator

TRAINING_NODES = 50
MEAN_SPELL_ROUNDS = 60  # under one policy and level of noise
LAST_SHARE = 0.1  # recording stops once no more of the nodes than this are alive


def training_scenario(seed: int) -> AdHocScenario:
    """Fifty nodes, with density, range, movement and batteries drawn at random."""
    rng = generator("ad hoc mix", seed)

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    model = ("waypoint", "gauss_markov", "manhattan", "groups", "static", "waypoint")[seed % 6]
    range_m, fastest = between(100, 400), between(0.01, 0.12)
    side_m = range_m * math.sqrt(TRAINING_NODES * math.pi / between(5, 28))
    is_aerial = model == "gauss_markov" and rng.random() < 0.7
    return AdHocScenario().replace(
        name=f"mix-{seed}",
        nodes=TRAINING_NODES,
        range_m=range_m,
        area={
            "width_m": side_m,
            "depth_m": side_m,
            "height_m": is_aerial * range_m * between(0.3, 1),
        },
        mobility={
            "model": model,
            "min_speed_m_per_s": fastest * range_m * between(0.1, 0.6),
            "max_speed_m_per_s": fastest * range_m,
            "block_m": range_m * between(0.4, 1.6),
            "group_size": rng.integers(4, 13),
            "group_radius_m": range_m * between(0.3, 0.7),
        },
        energy={"battery_j": between(0.5, 2), "battery_spread": rng.choice([0, 0, 0.3, 0.5])},
    )


@dataclass(frozen=True)
class Spell:
    """A policy, and how often its choices are overruled."""

    policy: Elector
    noise: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Spell":
        greedy = Greedy(
            rng.uniform(0.8, 1.1, 1).clip(max=1)[0], rng.uniform(1.2, 3), rng.uniform(0.3, 2)
        )
        classic = list(CLASSICS.values())[rng.integers(len(CLASSICS))]
        noise = math.exp(rng.uniform(math.log(3e-4), math.log(0.05)))
        return cls(greedy if rng.random() < 0.6 else classic, noise)


def record(scenario: AdHocScenario, seed: int, trace: Trace | None = None) -> dict[str, np.ndarray]:
    """One episode's arrays, as a pure function of its arguments."""
    simulator, rng = AdHocSimulator(scenario, [seed], trace), generator("ad hoc behaviour", seed)
    spell = Spell.draw(rng)
    memory = spell.policy.start(simulator.scenario, [seed])
    rounds: dict[str, list[np.ndarray]] = {name: [] for name in ARRAYS}
    while True:
        now = simulator.network
        for name in ARRAYS[:3]:
            rounds[name].append(getattr(now, name)[0])
        if simulator.done or (now.energy_j > 0).mean() <= LAST_SHARE:
            break
        if rng.random() < 1 / MEAN_SPELL_ROUNDS:
            spell = Spell.draw(rng)
        heads, memory = spell.policy.act(memory, now)
        # Heads are few, so each is overruled more often than another node is.
        heads = (heads ^ (rng.random(heads.shape) < spell.noise * (1 + 4 * heads))) & now.active
        for name, values in zip(ARRAYS[3:], (heads, *simulator.step(heads)), strict=True):
            rounds[name].append(values[0])
    arrays = {name: np.stack(values) for name, values in rounds.items()}
    return {k: v if v.dtype == bool else v.astype(np.float32) for k, v in arrays.items()}
