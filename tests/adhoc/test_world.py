from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ransim_fast import InputError
from ransim_fast.adhoc import AdHocScenario, AdHocSimulator, mobility
from ransim_fast.adhoc.network import find_links
from ransim_fast.adhoc.scenario import presets
from ransim_fast.adhoc.traces import Trace
from ranwm.adhoc.policies import BUILT_IN, load_policy, run_policy

MANET = AdHocScenario.load("manet")


def walk(scenario, rounds, kind="walker"):
    """Positions (rounds, nodes, 3), and that kind of mobility state at each round."""
    state, seeds = np.zeros((1, scenario.nodes), mobility.STATE), np.array([1], np.uint64)
    positions_m, states = np.zeros((rounds, 1, scenario.nodes, 3)), []
    for round_, position_m in enumerate(positions_m):
        mobility.advance(
            mobility.Motion.of(scenario), seeds, np.full(len(seeds), round_), state, position_m
        )
        states.append(state[0][kind].copy())
    return positions_m[:, 0], np.stack(states)


def placed(*points_m, **changes):
    """Still nodes at the given places on a line."""
    position_m = np.zeros((1000, len(points_m), 3))
    position_m[..., 0] = points_m
    trace = Trace("line", position_m, np.ones(position_m.shape[:2], bool))
    return AdHocSimulator(MANET.replace(changes), [0], trace)


def test_there_are_27_scenarios_in_five_categories():
    scenarios = [AdHocScenario.load(name) for name in presets()]
    categories = Counter(scenario.category for scenario in scenarios)
    assert categories == {"manet": 7, "vanet": 5, "fanet": 5, "wsn": 5, "tactical": 5}
    assert (min(s.nodes for s in scenarios), max(s.nodes for s in scenarios)) == (30, 1000)
    for scenario in scenarios:
        position_m, area = walk(scenario, 200)[0], scenario.area
        assert (position_m >= -1e-9).all()
        assert (position_m <= np.add([area.width_m, area.depth_m, area.height_m], 1e-9)).all()


def test_random_waypoint_starts_and_stays_stationary():
    position_m, states = walk(MANET.replace(nodes=20_000), 300)
    for round_ in (0, 299):
        unit = position_m[round_, :, :2] / 1000
        assert unit.var(0) == pytest.approx([0.0533, 0.0533], rel=0.03)
        assert (np.abs(unit - 0.5) < 0.25).all(1).mean() == pytest.approx(0.454, abs=0.012)
        assert states["speed"][round_].mean() == pytest.approx(9 / np.log(10), rel=0.02)
    goals_m = np.dstack([states[name] for name in ("goal_x_m", "goal_y_m")])
    legs_m = np.linalg.norm(np.diff(goals_m, axis=0), axis=-1)
    assert legs_m[legs_m > 0].mean() == pytest.approx(521.4, rel=0.01)


def test_gauss_markov_velocity_forgets_geometrically():
    vast = {"width_m": 1e6, "depth_m": 1e6, "height_m": 1e5}
    _, states = walk(
        MANET.replace(nodes=4000, area=vast, mobility={"model": "gauss_markov"}), 12, "drifter"
    )
    wander = (states["velocity"] - states["mean_velocity"]).reshape(12, -1)
    for lag in (1, 5, 10):
        assert np.corrcoef(wander[0], wander[lag])[0, 1] == pytest.approx(0.85**lag, abs=0.03)


def test_manhattan_keeps_to_streets_and_turns_half_the_time():
    city = {"width_m": 1e5, "depth_m": 1e5}
    position_m, drivers = walk(
        MANET.replace(nodes=2000, area=city, mobility={"model": "manhattan"}), 300, "driver"
    )
    assert (position_m[..., :2] % 200 == 0).any(-1).all()
    crossed = (np.diff(drivers["column"], axis=0) != 0) | (np.diff(drivers["row"], axis=0) != 0)
    directions = np.dstack([drivers["east"], drivers["north"]])
    before, after = directions[:-1][crossed], directions[1:][crossed]
    turn = before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]
    assert [(turn == side).mean() for side in (0, 1, -1)] == pytest.approx(
        [0.5, 0.25, 0.25], abs=0.015
    )
    assert ((before * after).sum(1) >= 0).all()


def test_groups_move_together():
    position_m, _ = walk(AdHocScenario.load("tactical"), 400)
    assert np.ptp(position_m.reshape(400, 10, 5, 3), axis=2).max() <= 200
    assert np.median(np.linalg.norm(position_m[-1] - position_m[0], axis=-1)) > 200


@pytest.mark.parametrize(
    "size_m", [(1000, 1000, 0), (9000, 1, 0), (600, 600, 600), (1e6, 1e6, 0), (0, 0, 0)]
)
def test_the_grid_finds_the_links_that_brute_force_does(size_m):
    rng = np.random.default_rng(0)
    position_m, active = rng.random((2, 300, 3)) * size_m, rng.random((2, 300)) < 0.8
    links = find_links(position_m, active, np.array([250.0, 90.0]))
    found = np.zeros((600, 600), bool)
    found[links.node, links.neighbour] = True
    for e, range_m in enumerate((250, 90)):
        near = (cdist(position_m[e], position_m[e]) <= range_m) & np.outer(active[e], active[e])
        own = slice(300 * e, 300 * e + 300)
        np.testing.assert_array_equal(found[own, own], near & ~np.eye(300, dtype=bool))
    assert found.sum() == len(links.neighbour) == found[:300, :300].sum() + found[300:, 300:].sum()


def test_a_rounds_energy_by_hand():
    simulator = placed(0, 100, 300, 900)
    served, spent_j = simulator.step([[1, 0, 1, 0]])
    assert served.tolist() == [[True, True, True, False]]
    member_mj = 0.1 + 0.1 + 2000 * 10e-9 * 100**2
    assert 1e3 * spent_j[0] == pytest.approx([0.1 + 8 + 2 + 0.11, member_mj, 0.1 + 8 + 2, 0.1])
    metrics = {name: value[0] for name, value in simulator.metrics().items()}
    assert (metrics["connectivity"], metrics["changes"], metrics["fairness"]) == (0.75, 0.5, 0.5)
    assert metrics["backbone"] == 1
    apart = placed(0, 100, 600)
    apart.step([[1, 0, 1]])
    assert apart.metrics()["backbone"] == 0.5


def test_neither_all_heads_nor_no_heads_games_the_headline():
    everyone, dmac = (
        run_policy(name, MANET, [0])["served_rounds"] for name in ("all-heads", "dmac")
    )
    assert everyone == 124
    assert dmac > 3 * everyone
    nobody = AdHocSimulator(MANET.replace(rounds=50), [0])
    while not nobody.done:
        nobody.step(np.zeros((1, 50), bool))
    assert nobody.metrics()["served_rounds"] == 0


@pytest.mark.parametrize("name", [*BUILT_IN, "wm-cluster"])
@pytest.mark.parametrize("changes", [{"nodes": 1}, {"nodes": 5, "range_m": 0.1}, {"nodes": 6}])
def test_one_node_no_links_and_all_dead(name, changes):
    scenario = MANET.replace({**changes, "energy.battery_j": 0.02, "energy.idle_j": 1e-3})
    policy, simulator = load_policy(name), AdHocSimulator(scenario, [0, 1])
    state = policy.start(scenario, [0, 1])
    for _ in range(30):
        heads, state = policy.act(state, simulator.network)
        served, spent_j = simulator.step(heads)
    assert simulator.done
    assert not (heads.any() or served.any() or spent_j.any())
    assert all(np.isfinite(values).all() for values in simulator.metrics().values())
    assert (simulator.metrics()["last_death"] <= 21).all()


@pytest.mark.parametrize("name", ["leach", "heed", "greedy"])
def test_an_episode_depends_only_on_its_seed(name):
    scenario = AdHocScenario.load("manet-mixed").replace(rounds=200)
    together, alone = run_policy(name, scenario, [3, 4, 5]), run_policy(name, scenario, [4])
    assert all(together[key][1] == alone[key][0] for key in alone)
    assert len(set(together["served_rounds"] + together["changes"])) == 3


def test_a_fork_is_exact_and_movement_ignores_the_heads():
    simulator = AdHocSimulator("fanet", [0])
    twin, other = simulator.fork(), simulator.fork()
    heads = np.random.default_rng(0).random((20, 1, 50)) < 0.2
    for world, sign in ((simulator, heads), (other, ~heads), (twin, heads)):
        for row in sign:
            world.step(row)
    np.testing.assert_array_equal(twin.network.energy_j, simulator.network.energy_j)
    np.testing.assert_array_equal(other.network.position_m, simulator.network.position_m)
    assert twin.metrics()["changes"] == simulator.metrics()["changes"] != other.metrics()["changes"]


def test_bad_heads_and_bad_files_are_refused(tmp_path):
    simulator = AdHocSimulator(MANET, [0])
    with pytest.raises(InputError, match=r"shape \(50,\), not \(1, 50\)"):
        simulator.step(np.zeros(50, bool))
    with pytest.raises(InputError, match="only 0 and 1"):
        simulator.step(np.full((1, 50), 0.5))
    path = tmp_path / "mine.toml"
    for text, message in {
        "node = 5": "did you mean 'nodes'",
        "nodes = 20001": "from 1 to 20000",
        "[mobility]\nmax_speed_m_per_s = 0.5": "min_speed_m_per_s is above",
        "[area]\nheight_m = 5": "does not apply to waypoint",
    }.items():
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            AdHocScenario.load(path)
    path.write_text('extends = "wsn"\n[energy]\nbattery_j = 2')
    mine = AdHocScenario.load(path)
    assert (mine.name, mine.range_m, mine.max_rounds) == ("mine", 100, 4000)
