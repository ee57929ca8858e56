from dataclasses import replace

import numpy as np
import pytest
import torch

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator
from ranwm.adhoc.grssm import losses
from ranwm.adhoc.grssm.graph import Graph
from ranwm.adhoc.grssm.model import GRSSM, View, draw
from ranwm.adhoc.policies import load_policy, run_policy
from ranwm.adhoc.training.behaviour import record
from ranwm.adhoc.training.recordings import Recordings
from ranwm.learning.weights import seeded

SHORT = AdHocScenario.load("manet").replace(rounds=12)


def stretch(order=slice(None)):
    arrays = {name: values[:, order] for name, values in record(SHORT, 0).items()}
    return Recordings([SHORT], [arrays]).cut([0], [3], 3)


def test_sparse_sums_and_their_gradients_are_the_dense_ones():
    graph = Graph.of(AdHocSimulator(SHORT, [0]).network)
    x, probe = torch.randn(50, 8, requires_grad=True), torch.randn(50, 8)
    linked, nearness = torch.zeros(2, 50, 50)
    linked[graph.node, graph.neighbour] = 1
    nearness[graph.node, graph.neighbour] = 1 - graph.distance
    weights = x[:, :2].exp().repeat_interleave(4, dim=1)
    heard = graph.at_far_end(x)
    for sparse, dense in (
        (graph.sum_around(x), linked @ x),
        (graph.sum_around(x, by_nearness=True), nearness @ x),
        (graph.attend(heard[:, :2], heard), linked @ (weights * x) / (1 + linked @ weights)),
    ):
        torch.testing.assert_close(sparse, dense)
        torch.testing.assert_close(*(torch.autograd.grad(y, x, probe) for y in (sparse, dense)))


def test_a_latent_is_eight_one_hot_draws_at_the_given_odds():
    odds = torch.randn(8, 8).softmax(0)
    drawn = draw(odds.expand(4000, 8, 8), np.random.default_rng(0)).view(-1, 8, 8)
    assert (drawn.sum(1) == 1).all()
    torch.testing.assert_close(drawn.mean(0), odds, atol=0.04, rtol=0)


@pytest.mark.parametrize(("coupling", "hops"), [("neighbours", 2), ("none", 0)])
def test_an_action_reaches_as_far_as_attention_does(coupling, hops):
    model, now = seeded(lambda: GRSSM(coupling, 50)), View.of(AdHocSimulator(SHORT, [0]).network)
    action = torch.eye(50)[0]
    idle, acted = (model.advance(model.initial(now.network), now, a) for a in (0 * action, action))
    reached = action[:, None]
    for _ in range(hops):
        reached = reached + now.graph.sum_around(reached)
    assert (idle != acted).any(1).tolist() == (reached[:, 0] > 0).tolist()


def test_every_weight_of_the_model_is_learned():
    model = seeded(lambda: GRSSM("neighbours", 50))
    with torch.no_grad():  # past the free nats
        model.prior[-1].weight *= 20
    sum(losses.stretch_losses(model, stretch(), np.random.default_rng(0)).values()).backward()
    assert [name for name, p in model.named_parameters() if not p.grad.any()] == []


def test_relabelling_nodes_permutes_what_is_imagined():
    policy, order = load_policy("g-rssm"), np.random.default_rng(0).permutation(50)

    def spent_j(past):
        return policy.dream(past, None).step(past.heads[0], None).spent_j[0]

    np.testing.assert_allclose(spent_j(stretch(order)), spent_j(stretch())[order], rtol=1e-3)


def test_the_shipped_policy_acts_on_the_models_state():
    blind, scenario = load_policy("g-rssm"), SHORT.replace(rounds=40)
    for parameter in blind.world_model.parameters():
        parameter.zero_()
    ours, theirs = (run_policy(each, scenario, range(4)) for each in ("g-rssm", blind))
    assert (ours["served_rounds"] != theirs["served_rounds"]).any()


def test_the_shipped_policy_carries_to_a_larger_network(run):
    line = "adhoc evaluate --policies g-rssm lowest-id greedy --scenario fanet-small --nodes 200"
    rows = run(f"{line} --episodes 1 --connectivity 0.9")["mean"]
    assert rows["g-rssm"]["connectivity"] == pytest.approx(0.9, abs=0.01)
    assert rows["g-rssm"]["over_best_classic"] > 1.25
    assert rows["g-rssm"]["over_greedy"] > 0.95


def test_the_shipped_model_forecasts_energy_and_service(run):
    rows = run("adhoc validate --policies g-rssm --nodes 100 --episodes 2 --starts 2")["nodes"][
        "100"
    ]
    ours, baseline = rows["g-rssm"], rows["told the actions"]
    low, high = ours["ci95"]["energy_mj"]["15"]
    assert low < ours["energy_mj"]["15"] < min(high, 0.5 * baseline["energy_mj"]["15"])
    assert ours["served"]["1"] < 0.002 < rows["persistence"]["served"]["15"]
    assert ours["links"]["15"] < 0.5 * rows["persistence"]["links"]["15"]
    assert ours["return"]["imagined"] == pytest.approx(ours["return"]["real"], abs=0.03)


@pytest.mark.parametrize("changes", [{"nodes": 1}, {"range_m": 1}, {"energy.battery_j": 0.002}])
def test_lone_and_dying_nodes_are_run(changes):
    policy = replace(load_policy("g-rssm"), connectivity=1)
    metrics = run_policy(policy, SHORT.replace(changes, rounds=40), [0, 1])
    assert (metrics["served_rounds"] > 0).all()
