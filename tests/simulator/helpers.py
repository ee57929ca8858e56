import numpy as np

from ransim_fast import Scenario

NOMINAL = Scenario.load("nominal")
ALARMS = {"kind": "poisson", "users": 2, "rate_hz": 40, "size_kbit": 1, "deadline_s": 0.01}
FILES = {"kind": "full_buffer", "users": 2, "target_mbit_per_s": 6}
EVERYTHING = NOMINAL.replace(
    network={"lend_idle_share": True},
    radio={"link": "lte", "scheduler": "fair"},
    control={"delay_s": 0.3, "period_s": 0.2},
    slices={
        "alarms": ALARMS | {"weight": 0.3, "dedicated_share": 0.02, "target_on_time": 0.9},
        "files": FILES | {"weight": 0.2, "min_share": 0.1, "max_share": 0.6},
    },
)
STREETS = EVERYTHING.replace(
    network={"cells": 9, "sectors": 3, "wraparound": True},
    radio={"model": "uma", "line_of_sight": "random", "shadowing": True, "power_dbm": 46},
    users={"spread": "even", "indoor_share": 0.5, "min_distance_m": 35},
)
HALL = EVERYTHING.replace(
    network={"cells": 4, "sectors": 2, "site_spacing_m": 30},
    radio={"model": "inf", "line_of_sight": "random", "shadowing": True},
).replace(network={"hall_length_m": 70, "hall_width_m": 40})


def hold(simulator, theta, seconds):
    """Run under one θ, and return the fields by name."""
    theta = simulator.rule.default if theta is None else np.asarray(theta, float)
    steps = simulator.scenario.steps(seconds)
    thetas = np.broadcast_to(theta, (len(simulator.seeds), steps, *theta.shape))
    return simulator.scenario.layout.view(simulator.run(thetas)[0])


def random_theta(simulator, *shape, seed=0):
    unit = np.random.default_rng(seed).random((len(simulator.seeds), *shape, simulator.rule.size))
    return simulator.rule.from_unit(unit)


def steady(slice_name, sessions, efficiency=2.0, **changes):
    """One cell and one slice, with sessions that never end and a link that never changes."""
    burst = {"slice": slice_name, "cell": 0, "start_s": 0, "duration_s": 1e6, "sessions": sessions}
    return NOMINAL.replace(
        {
            "network.cells": 1,
            "network.drop_after_deadlines": 100,
            "control.delay_s": 0,
            "groups.count": 0,
            "bursts": [burst],
            "radio.min_efficiency": efficiency,
            "radio.max_efficiency": efficiency,
            **{f"slices.{name}": False for name in NOMINAL.slices if name != slice_name},
            f"slices.{slice_name}.load": 0,
        }
    ).replace(**changes)
