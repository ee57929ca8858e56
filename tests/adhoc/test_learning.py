from pathlib import Path

import numpy as np
import pytest
import torch

from ransim_fast.adhoc import AdHocScenario, AdHocSimulator, energy
from ranwm.adhoc.grssm import rollouts as grssm_rollouts
from ranwm.adhoc.policies import load_policy
from ranwm.adhoc.training import fitting, ppo
from ranwm.adhoc.training.behaviour import record
from ranwm.adhoc.training.imagination import GivenMovement
from ranwm.adhoc.training.recordings import Recordings, load_recordings
from ranwm.adhoc.wm_cluster import rollouts
from ranwm.adhoc.wm_cluster.actor import Agent
from ranwm.adhoc.wm_cluster.model import STATE, BeaconModel, Round
from ranwm.learning import loop
from ranwm.learning.weights import seeded

SHORT = AdHocScenario.load("manet").replace(rounds=12)
STORED = Path(__file__).parents[1] / "learning" / "stored" / "format-1"


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(ppo, "NODES_IN_A_ROUND", 100)
    for module, sizes in (
        (rollouts, {"horizon": 30}),
        (grssm_rollouts, {"horizon": 4, "batches": 4}),
    ):
        monkeypatch.setattr(module, "HORIZON", sizes["horizon"])
        monkeypatch.setattr(module, "METHOD", module.METHOD._replace(**sizes))
    monkeypatch.setattr(fitting, "NODES_IN_A_BATCH", 50)


@pytest.mark.parametrize("coupling", ["neighbours", "all", "none"])
def test_relabelling_nodes_permutes_the_forecast(coupling):
    model, state = seeded(lambda: BeaconModel(coupling, 50)), torch.randn(50, STATE)
    episode, order = record(SHORT, 0), np.random.default_rng(0).permutation(50)

    def spent_j(order):
        arrays = {name: values[:, order] for name, values in episode.items()}
        stretch = Recordings([SHORT], [arrays]).cut([0], [3], 1)
        now = Round.of(stretch.networks[0], stretch.heads[0], energy.charges_of([SHORT]))
        return model.spent_j(state[order], now).detach()

    plain = spent_j(np.arange(50))
    torch.testing.assert_close(spent_j(order), plain[order], rtol=1e-4, atol=1e-8)
    assert plain.std() > 1e-5


def test_without_a_model_a_dream_is_the_simulator():
    recordings, simulator = Recordings([SHORT], [record(SHORT, 7)]), AdHocSimulator(SHORT, [7])
    simulator.step(recordings.episodes[0]["heads"][None, 0])
    first, movement = recordings.cut([0], [1], 0).networks[0], recordings.movement([0], [1], 8)
    dream = GivenMovement([SHORT], first, movement)
    for heads in np.random.default_rng(0).random((8, 1, 50)) < 0.1:
        np.testing.assert_array_equal(dream.step(heads, None).served, simulator.step(heads).served)
    np.testing.assert_allclose(dream.network.energy_j, simulator.network.energy_j, rtol=1e-6)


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


@pytest.mark.parametrize(
    "flags",
    [
        "--steps 12 --rollouts 3",
        "--model-free --times-the-data 2",
        "--policy g-rssm --steps 12 --rollouts 3",
    ],
)
def test_training_resumes_and_a_world_model_needs_no_simulator(run, monkeypatch, small, flags):
    one, two = (
        run(f"adhoc collect --episodes 3 --duration-s 30 --threads {n} --out d{n}") for n in (1, 2)
    )
    assert one["digest"] == two["digest"]
    if "--steps" in flags:
        monkeypatch.delattr(energy, "serve")
        monkeypatch.delattr(AdHocSimulator, "step")
    line = f"adhoc train --data d1 --threads 1 {flags}"
    fit = run(f"{line} --out whole")
    assert "--steps" not in flags or fit["loss"]["energy"] < fit["loss_before"]["energy"]

    real, begun = ppo.generator, []

    def interrupted(*arguments):
        begun.append(arguments)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(ppo, "generator", interrupted)
    with pytest.raises(SystemExit, match="130"):
        run(f"{line} --out parts")
    run(f"{line} --out parts")
    assert len(begun) == 4  # only the third was begun twice
    assert (
        Path("parts/weights.safetensors").read_bytes()
        == Path("whole/weights.safetensors").read_bytes()
    )


def test_the_tiny_study_makes_every_policy(run, refused, small):
    made = run("adhoc study --preset tiny --out s")["made"]
    models = " ".join(folder for folder in made if "ablation" in folder or "flat" in folder)
    line = f"adhoc validate --policies {models} --nodes 50 60 --episodes 1 --starts 1"
    sizes = run(line)["nodes"]
    assert set(sizes["50"]) - set(sizes["60"]) == {"s/ablation-flat", "s/g-rssm-flat"}
    for name in ("model-free", "g-rssm-model-free"):
        assert "no world model" in refused(f"adhoc validate --policies s/{name}")
    line = "adhoc evaluate --policies s/g-rssm s/g-rssm-flat s/g-rssm-model-free --duration-s 30"
    assert all(row["served_rounds"] > 0 for row in run(line)["mean"].values())
    line_of_both = "adhoc train --data s/data --policy g-rssm --memoryless --out m"
    assert "memoryless is for wm-cluster" in refused(line_of_both)
    assert "exactly 50 nodes, not 60" in refused(f"{line} --nodes 60")
    for name, coupling in (("model-free", None), ("wm-cluster", "neighbours")):
        fresh = seeded(lambda: Agent(coupling, 50, False)).state_dict()  # noqa: B023
        trained = load_policy(f"s/{name}").agent.state_dict()
        for key in ("correcting.weight", "model.cell.weight_hh"):
            assert (trained[key] - fresh[key]).abs().max() > 1e-3


def test_what_release_0_2_stored_still_runs(run, small):
    line = f"adhoc validate --policies {STORED / 'policy'} --nodes 20 --episodes 1 --starts 1"
    row = run(line)["nodes"]["20"][str(STORED / "policy")]
    assert set(row) == {
        "position_m",
        "energy_mj",
        "links",
        "served",
        "death_rounds",
        "return",
        "ci95",
    }
    recordings = load_recordings(STORED / "adhoc-data")[0]
    dream = load_policy(STORED / "policy").dream(recordings.cut([0], [1], 3), None)
    spent_j = dream.step(recordings.episodes[0]["heads"][4:5], None).spent_j
    assert 1e3 * spent_j[0] == pytest.approx([1.658, 1.574, 1.472, 1.487, 1.472, 1.488], abs=2e-3)
    fit = run(f"adhoc train --data {STORED / 'adhoc-data'} --steps 20 --rollouts 1 --out new")
    assert fit["loss"]["energy"] < 0.5 * fit["loss_before"]["energy"]
    again = run("adhoc collect --episodes 1 --scenario manet --nodes 6 --duration-s 10 --out again")
    assert again["digest"] in (STORED / "adhoc-data" / "manifest.json").read_text()


def test_the_shipped_policy_carries_to_a_larger_network(run):
    result = run("adhoc evaluate --policies wm-cluster lowest-id dmac --nodes 200 --episodes 1")
    ours, dmac = (result["scenarios"]["manet"][name] for name in ("wm-cluster", "dmac"))
    assert ours["connectivity"] == pytest.approx(0.91, abs=0.005)
    assert ours["over_best_classic"] == pytest.approx(ours["served_rounds"] / dmac["served_rounds"])
    assert ours["over_best_classic"] > 1.15
    assert ours["first_death_over_lowest_id"] > 3


def test_each_head_of_the_shipped_model_beats_a_baseline_told_the_same(run):
    rows = run("adhoc validate --nodes 100 --episodes 1 --starts 4 --beacon-loss 0.2")["nodes"][
        "100"
    ]
    ours, baseline = rows["wm-cluster"], rows["told the actions"]
    for quantity, ahead in (("energy_mj", "1"), ("energy_mj", "15"), ("saving", "1")):
        assert ours[quantity][ahead] < 0.8 * baseline[quantity][ahead]
    assert ours["position_m"] == pytest.approx(baseline["position_m"])
    assert ours["return"]["imagined"] == pytest.approx(ours["return"]["real"], abs=0.02)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate --policies lowestid", "did you mean 'lowest-id'"),
        ("evaluate --policies dmac --scenario vanets", "did you mean 'vanet'"),
        ("evaluate --policies dmac --nodes 0", "nodes must be"),
        ("evaluate --policies dmac --range-m -1", "range_m must be"),
        ("evaluate --policies dmac --trace absent", "cannot read the file"),
        ("evaluate --policies dmac --connectivity 90", "at most 1, not 90"),
        ("evaluate --policies dmac --curve 0.9 nan", "at most 1, not nan"),
        ("evaluate --policies dmac --beacon-loss 20", "beacon_loss must be"),
        ("train --data absent --out m", "is not a data set"),
        ("train --data absent --out m --policy grssm", "did you mean 'g-rssm'"),
        ("walk", "unknown verb"),
    ],
)
def test_a_mistake_gets_a_message(refused, line, message):
    assert message in refused(f"adhoc {line}")
