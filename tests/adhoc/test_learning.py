from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.adhoc import ppo, training
from ranwm.adhoc.behaviour import record
from ranwm.adhoc.features import Thrift, features
from ranwm.adhoc.graph import Graph
from ranwm.adhoc.grssm import GRSSM
from ranwm.adhoc.imagination import Dream
from ranwm.adhoc.policies import load_policy
from ranwm.adhoc.policy import Agent
from ranwm.adhoc.sequences import Recordings
from ranwm.learning import loop
from ranwm.learning.weights import seeded

SHORT = AdHocScenario.load("manet").replace(rounds=12)


@pytest.mark.parametrize("coupling", ["shipped", "all", "none"])
def test_relabelling_nodes_permutes_the_forecast(coupling):
    model = (
        load_policy("wm-cluster").agent.model
        if coupling == "shipped"
        else seeded(lambda: GRSSM(coupling, 50))
    )
    model.continuation[-1].bias.data += 5 * (coupling != "shipped")  # or a fresh one kills all
    episode, order = record(SHORT, 0), np.random.default_rng(0).permutation(50)
    dreams = []
    for arrays in (episode, {name: values[:, order] for name, values in episode.items()}):
        dream = Dream(model, Recordings([SHORT], [arrays]).cut([0], [1], 3), None)
        served = [dream.step(heads[None]).served for heads in arrays["heads"][4:8]]
        dreams.append((dream.network.position_m, dream.network.energy_j, served[-1]))
    for plain, relabelled in zip(*dreams, strict=True):
        np.testing.assert_allclose(relabelled, plain[:, order], rtol=1e-4, atol=1e-4)
        assert np.ptp(plain) > 0


def test_recorded_rounds_are_the_simulators():
    recordings, simulator = Recordings([SHORT], [record(SHORT, 7)]), AdHocSimulator(SHORT, [7])
    for heads in recordings.episodes[0]["heads"][:5]:
        simulator.step(heads[None])
    sequence = recordings.cut([0], [5], 1)
    for name in ("position_m", "velocity_m_per_s", "energy_j", "head"):
        np.testing.assert_allclose(
            getattr(sequence.networks[0], name), getattr(simulator.network, name), atol=1e-3
        )
    np.testing.assert_allclose(
        sequence.spent_j[0], simulator.step(sequence.heads[0]).spent_j, rtol=1e-6
    )


def test_the_sparse_sum_has_the_dense_gradient():
    network = AdHocSimulator(SHORT, [0]).network
    graph, dense, x = Graph.of(network), torch.zeros(50, 50), torch.randn(50, 3, requires_grad=True)
    dense[graph.node, graph.neighbour] = 1
    ours, theirs = (
        torch.autograd.grad(y.sin().sum(), x)[0] for y in (graph.sum_around(x), dense @ x)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_the_policy_sees_no_further_than_its_neighbourhood():
    network = AdHocSimulator(AdHocScenario.load("manet-1000"), [0]).network
    far = np.linalg.norm(network.position_m - network.position_m[0, 0], axis=-1) > 5 * 250
    policy, thrift = load_policy("wm-cluster").agent.policy, Thrift(np.ones(1), np.ones(1))
    before, after = (
        policy(torch.from_numpy(features(n, thrift)), Graph.of(n))[0]
        for n in (network, replace(network, head=far))
    )
    assert before[0] == after[0]
    assert not torch.equal(before, after)


def test_training_never_steps_the_simulator_and_resumes(run, monkeypatch):
    one, two = (
        run(f"adhoc collect --episodes 3 --duration-s 30 --threads {n} --out d{n}") for n in (1, 2)
    )
    assert one["digest"] == two["digest"]
    monkeypatch.delattr(AdHocSimulator, "step")
    monkeypatch.setattr(ppo, "NODES_IN_A_ROUND", 100)
    monkeypatch.setattr(training, "NODES_IN_A_BATCH", 100)
    line = "adhoc train --data d1 --steps 12 --rollouts 2 --threads 1"
    fit = run(f"{line} --out whole")
    assert fit["loss"]["energy"] < fit["loss_before"]["energy"]

    real, calls = ppo._loss, iter(range(60, -1, -1))
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):

        def interrupted(*arguments):
            if not next(calls):
                raise KeyboardInterrupt
            return real(*arguments)

        patch.setattr(ppo, "_loss", interrupted)
        run(f"{line} --out parts")
    run(f"{line} --out parts")
    assert (
        Path("parts/weights.safetensors").read_bytes()
        == Path("whole/weights.safetensors").read_bytes()
    )


def test_the_tiny_study_makes_every_policy(run, refused, monkeypatch):
    monkeypatch.setattr(ppo, "NODES_IN_A_ROUND", 100)
    monkeypatch.setattr(training, "NODES_IN_A_BATCH", 100)
    made = run("adhoc study --preset tiny --out s")["made"]
    models = " ".join(folder for folder in made if "ablation" in folder)
    sizes = run(f"adhoc validate --policies {models} --nodes 50 60 --episodes 1 --starts 1")[
        "nodes"
    ]
    assert set(sizes["50"]) - set(sizes["60"]) == {"s/ablation-flat"}
    assert "no world model" in refused("adhoc validate --policies s/model-free")
    fresh = seeded(lambda: Agent(None, 50)).policy.state_dict()
    for name in ("model-free", "wm-cluster"):
        trained = load_policy(f"s/{name}").agent.policy.state_dict()
        assert all((trained[key] - fresh[key]).abs().max() > 1e-3 for key in fresh)


def test_the_shipped_policy_carries_to_a_larger_network(run):
    result = run("adhoc evaluate --policies wm-cluster lowest-id dmac --nodes 200 --episodes 2")
    ours, dmac = (result["scenarios"]["manet"][name] for name in ("wm-cluster", "dmac"))
    assert ours["connectivity"] > 0.89
    assert ours["over_best_classic"] == pytest.approx(ours["served_rounds"] / dmac["served_rounds"])
    assert ours["over_best_classic"] > 1.15
    assert ours["first_death_over_lowest_id"] > 3


def test_the_shipped_model_beats_persistence(run):
    rows = run("adhoc validate --nodes 200 --episodes 1 --starts 4")["nodes"]["200"]
    for quantity in ("energy_mj", "links", "position_m"):
        for ahead in ("5", "15"):
            assert rows["wm-cluster"][quantity][ahead] < 0.7 * rows["persistence"][quantity][ahead]
    returns = rows["wm-cluster"]["return"]
    assert returns["imagined"] == pytest.approx(returns["real"], abs=0.05)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate --policies lowestid", "did you mean 'lowest-id'"),
        ("evaluate --policies dmac --scenario vanets", "did you mean 'vanet'"),
        ("evaluate --policies dmac --nodes 0", "nodes must be"),
        ("evaluate --policies dmac --range-m -1", "range_m must be"),
        ("evaluate --policies dmac --trace absent", "cannot read the file"),
        ("train --data absent --out m", "is not a data set"),
        ("walk", "unknown verb"),
    ],
)
def test_a_mistake_gets_a_message(refused, line, message):
    assert message in refused(f"adhoc {line}")
