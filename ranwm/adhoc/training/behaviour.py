"""The varied scenarios and noisy policies that offline data comes from."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ransim_fast.adhoc.classics import CLASSICS, Greedy, Policy
from ransim_fast.adhoc.savings import Savings
from ransim_fast.adhoc.traces import Trace
from ranwm.adhoc.training.recordings import ARRAYS, STATE_ARRAYS, STEP_ARRAYS
from ranwm.runtime.seeds import generator

TRAINING_NODES = 50
NEIGHBOURS = (3, 60)  # within range of a node, were there no edges to the area
CROWDED_NEIGHBOURS = (60, 300)  # in one network of seven, so that nearly all hear all
MOST_LOSS = 0.35
SAVINGS_SHARE = 0.8  # of the spells, in these random scenarios
MEAN_SPELL_ROUNDS = 60  # under one policy and level of noise
LAST_SHARE = 0.1  # recording stops once no more of the nodes than this are alive


def training_scenario(seed: int) -> AdHocScenario:
    """Fifty nodes, with density, range, movement, energy constants and loss drawn at random."""
    rng = generator("ad hoc mix", seed)

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    model = ("waypoint", "gauss_markov", "manhattan", "groups", "static", "waypoint")[seed % 6]
    range_m, fastest = between(80, 500), between(0.01, 0.12)
    neighbours = between(*(NEIGHBOURS if seed % 7 else CROWDED_NEIGHBOURS))
    side_m = range_m * math.sqrt(TRAINING_NODES * math.pi / neighbours)
    is_aerial = model == "gauss_markov" and rng.random() < 0.7
    energy, sink = AdHocScenario().energy.to_dict(), None
    if rng.random() < 0.4:
        for key in ("idle_j", "head_j", "change_j"):
            energy[key] *= between(0.2, 3) * (rng.random() < 0.8)
        energy["packet_bits"] *= between(0.3, 4)
        energy["amplifier_j_per_bit_m2"] *= between(0.2, 4)
        if not energy["head_j"] or rng.random() < 0.3:
            sink = {"x_m": side_m / 2, "y_m": side_m / 2 + range_m * between(0.3, 3)}
    energy |= {"battery_j": between(0.3, 2), "battery_spread": rng.choice([0, 0, 0.3, 0.5])}
    return AdHocScenario().replace(
        name=f"mix-{seed}",
        nodes=TRAINING_NODES,
        range_m=range_m,
        rounds=1500,
        beacon_loss=rng.uniform(0, MOST_LOSS) * (rng.random() < 0.5),
        area={
            "width_m": side_m,
            "depth_m": side_m,
            "height_m": is_aerial * range_m * between(0.3, 1),
        },
        mobility={
            "model": model,
            "min_speed_m_per_s": fastest * range_m * between(0.1, 0.6),
            "max_speed_m_per_s": fastest * range_m,
            "block_m": min(range_m * between(0.4, 1.6), side_m),
            "group_size": rng.integers(4, 13),
            "group_radius_m": min(range_m * between(0.3, 0.7), side_m / 3),
        },
        energy=energy,
        sink=sink,
    )


@dataclass(frozen=True)
class Spell:
    """A policy, and how often its choices are overruled."""

    policy: Policy
    noise: float

    @classmethod
    def draw(cls, rng: np.random.Generator, savings_share: float) -> Spell:
        if savings_share and rng.random() < savings_share:
            return cls(Savings(rng.uniform(0.85, 1)), math.exp(rng.uniform(-9, -5.5)))
        greedy = Greedy(
            rng.uniform(0.8, 1.1, 1).clip(max=1)[0], rng.uniform(1.2, 3), rng.uniform(0.3, 2)
        )
        classic = list(CLASSICS.values())[rng.integers(len(CLASSICS))]
        noise = math.exp(rng.uniform(math.log(3e-4), math.log(0.05)))
        return cls(greedy if rng.random() < 0.6 else classic, noise)


def record(
    scenario: AdHocScenario, seed: int, trace: Trace | None = None, savings_share: float = 0
) -> dict[str, np.ndarray]:
    """One episode's arrays, as a pure function of its arguments."""
    simulator, rng = AdHocSimulator(scenario, [seed], trace), generator("ad hoc behaviour", seed)
    spell = Spell.draw(rng, savings_share)
    memories: dict[bool, Any] = {}  # the classics share one, and the savings protocol has its own
    rounds: dict[str, list[np.ndarray]] = {name: [] for name in ARRAYS}
    while True:
        now = simulator.network
        for name in STATE_ARRAYS:
            rounds[name].append(getattr(now, name)[0])
        if simulator.done or (now.energy_j > 0).mean() <= LAST_SHARE:
            break
        if rng.random() < 1 / MEAN_SPELL_ROUNDS:
            spell = Spell.draw(rng, savings_share)
            memories.pop(True, None)
        kind = isinstance(spell.policy, Savings)
        memory = memories.get(kind) or spell.policy.start(simulator.scenario, [seed])
        heads, memories[kind] = spell.policy.act(memory, now)
        # Heads are few, so each is overruled more often than another node is.
        heads = (heads ^ (rng.random(heads.shape) < spell.noise * (1 + 4 * heads))) & now.active
        for name, values in zip(STEP_ARRAYS, (heads, *simulator.step(heads)), strict=True):
            rounds[name].append(values[0])
    arrays = {name: np.stack(values) for name, values in rounds.items()}
    return {k: v if v.dtype == bool else v.astype(np.float32) for k, v in arrays.items()}
