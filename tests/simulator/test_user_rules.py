import pickle

import numpy as np
import pytest
from helpers import NOMINAL, hold, random_theta

from ransim_fast import InputError, Parameter, Rule, Simulator, user_rule

MODE = [Parameter("mode", 0, 9, 0)]


@user_rule(lambda scenario: Rule.named("direct", scenario).parameters)
def direct(theta, setting, measured, memory, share):
    share[:] = theta[:-2]
    return theta[-2], theta[-1]


@user_rule(MODE)
def probe(theta, setting, measured, memory, share):
    memory[15] += 1
    if theta[0] == 1:
        share[len(share)] = 1
    if theta[0] == 2:
        return 0.0, 1 / (theta[0] - 2)
    if theta[0] == 3:
        share[0], share[1], share[2] = 6, -1, 2
        return 7.0, 3.0
    share[:] = measured.arrival_mbit_per_s / 1000
    return memory[15] / 1000, -setting.bandwidth_mhz / 10 - setting.kind[1]


def test_a_copy_of_a_built_in_rule_gives_its_bits():
    ours, theirs = (
        Simulator(NOMINAL, [0, 1], direct, threads=2),
        Simulator(NOMINAL, [0, 1], "direct"),
    )
    thetas, plans = random_theta(ours, 8, 3), random_theta(ours, 4, 2)
    assert np.array_equal(ours.run(thetas)[0], theirs.run(thetas)[0])
    assert np.array_equal(ours.rollout(plans), theirs.rollout(plans))


def test_a_rule_sees_its_cell_and_keeps_its_memory_through_a_fork():
    simulator = Simulator(NOMINAL.replace({"control.delay_s": 0}), [0], probe)
    fields = hold(simulator.fork(), None, 20)
    ticks = 50 + 10 * np.arange(20) + 5.5  # it runs during warm-up too
    assert fields["pending.offload"][0, :, 1] == pytest.approx(ticks / 1000)
    assert (fields["pending.power_db"] == -4).all()
    seen, arrived = (fields[name].sum(1) for name in ("pending.ai_share", "ai.arrived_mbit"))
    assert 1000 * seen == pytest.approx(arrived, abs=4)  # a tick behind
    assert np.array_equal(hold(simulator, None, 20)["pending.offload"], fields["pending.offload"])


def test_a_simulator_under_a_users_rule_is_pickled():
    simulator = Simulator(NOMINAL, [0], probe)
    twin = pickle.loads(pickle.dumps(simulator))
    assert np.array_equal(twin.step([0])[0], simulator.step([0])[0])


def test_a_command_is_held_to_what_a_cell_can_do():
    fields = hold(Simulator(NOMINAL, [0], probe), [3], 1)
    names = ("xr_share", "ai_share", "voice_share", "offload", "power_db")
    assert [fields[f"pending.{name}"][0, 0, 0] for name in names] == [0.75, 0, 0.25, 1, 0]


@pytest.mark.parametrize(("mode", "cause"), [(1, "index out of range"), (2, "NaN or infinite")])
def test_a_failing_rule_stops_the_run(mode, cause):
    with pytest.raises(InputError, match=cause):
        Simulator(NOMINAL, [0], probe).step([mode])
    with pytest.raises(InputError, match=cause):
        Simulator(NOMINAL, [0, 1], probe, threads=2).rollout(np.full((2, 1, 2, 1), mode))


def writes_its_input(theta, setting, measured, memory, share):
    measured.queue_mbit[0] = 0
    return 0, 0


def imports(theta, setting, measured, memory, share):
    import math

    return 0, math.pi


@pytest.mark.parametrize(
    ("box", "function", "cause"),
    [
        (MODE, writes_its_input, r"cannot compile.*setitem.*test_user_rules.py"),
        (MODE, imports, "cannot compile.*IMPORT_NAME"),
        (MODE, lambda theta: (0, 0), r"cannot compile.*A rule is rule\(theta, setting"),
        ([Parameter("mode", 1, 0, 0)], writes_its_input, "needs low < high"),
        (MODE * 2, writes_its_input, "'mode' is given twice"),
        ([], writes_its_input, "number of parameters"),
    ],
)
def test_a_wrong_rule_is_refused(box, function, cause):
    with pytest.raises(InputError, match=cause):
        Simulator(NOMINAL, [0], user_rule(box)(function))
