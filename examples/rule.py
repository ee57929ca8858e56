"""A 100 ms rule of your own.

ranwm tune --rule examples/rule.py:proportional --out runs/proportional
"""

from ransim_fast import COMPUTE, Parameter, user_rule


@user_rule(
    [
        Parameter("smoothing", low=0.01, high=1, default=0.3),
        Parameter("reserve", 0, 0.5, 0.05),
        Parameter("compute_discount", 0, 1, 0.3),
        Parameter("offload", 0, 1, 0.3),
        Parameter("power_db", -10, 0, -1),
    ]
)
def proportional(theta, setting, measured, memory, share):
    """Split the carrier by each slice's smoothed and announced load, plus a reserve."""
    smoothing, reserve, compute_discount, offload, power_db = theta
    capacity_mbit_per_s = setting.bandwidth_mhz * measured.spectral_efficiency
    total = 1e-9
    for s in range(len(share)):
        memory[s] += smoothing * (measured.arrival_mbit_per_s[s] - memory[s])
        load = (memory[s] + measured.announced_mbit_per_s[s]) / capacity_mbit_per_s
        share[s] = reserve + load * (compute_discount if setting.kind[s] == COMPUTE else 1)
        total += share[s]
    for s in range(len(share)):
        share[s] /= total
    return offload, power_db
