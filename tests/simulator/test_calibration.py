"""The engine against 3GPP's large-scale calibration. `pytest -s` on this file prints the table."""

import numpy as np
import pytest

from ransim_fast import Scenario, Simulator

# TR 38.901, clause 7.8.1, at 6 GHz: the mean of some twenty companies' curves in 3GPP R1-165974,
# as tabulated by NVIDIA's Sionna. For each scene, coupling loss and then geometry SINR, in dB.
PERCENTILES = (5, 10, 25, 50, 75, 90, 95)
PUBLISHED = {
    "3gpp_uma": (
        (86.00, 93.66, 106.10, 120.35, 133.91, 144.73, 150.39),
        (-9.48, -4.63, 0.42, 5.83, 13.95, 21.73, 24.71),
    ),
    "3gpp_umi": (
        (74.79, 82.05, 96.19, 112.23, 125.79, 136.37, 142.30),
        (-6.97, -3.23, 0.49, 5.54, 13.14, 20.71, 23.94),
    ),
    "3gpp_inh": (
        (45.01, 47.22, 52.14, 59.30, 66.19, 69.44, 71.08),
        (-4.39, -3.46, -1.32, 3.02, 10.03, 15.61, 17.92),
    ),
}
FULL_BUFFERS = {
    **dict.fromkeys(["xr", "ai", "voice"], False),
    "data": {"kind": "full_buffer", "users": 10, "target_mbit_per_s": 1, "weight": 1},
}


@pytest.mark.parametrize("users", ["sessions", "fixed"])
@pytest.mark.parametrize("name", PUBLISHED)
def test_coupling_loss_and_geometry_sinr_match_3gpps_curves(name, users):
    scenario, episodes = Scenario.load(name), range(100 if users == "sessions" else 40)
    if users == "fixed":
        scenario = scenario.replace(slices=FULL_BUFFERS)
    simulator, radio = Simulator(scenario, episodes), scenario.radio
    heard = []
    for episode in episodes:  # after the warm-up's walk
        own = simulator.users(episode)
        gains = simulator.last_tick(episode).gains[own["slot"]].astype(float)
        heard.append([gains[np.arange(len(own)), own["cell"]], gains.sum(1)])
    signal, total = np.concatenate(heard, axis=1)
    loss_db = radio.power_dbm - radio.noise_dbm - 10 * np.log10(signal)
    sinr_db = 10 * np.log10(signal / (1 + total - signal))
    ours = np.percentile([loss_db, sinr_db], PERCENTILES, axis=1).T
    errors_db = np.abs(ours - PUBLISHED[name]).max(1)
    print(f"\n{name}, {len(signal)} {users} users\n{ours.round(1)}\nworst {errors_db.round(2)}")
    assert errors_db[0] < 1.5
    assert errors_db[1] < 1
