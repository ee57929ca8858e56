"""What of a scenario ns-3 cannot model."""

from ransim_fast import InputError, Scenario
from ransim_fast.radio import links
from ransim_fast.scenario import WARMUP_S

MAX_CELLS = 19
MAX_UES = 300  # in a cell: each needs a sounding slot of its own, of which LTE has 320
MAX_EPISODE_S = 3600
MAX_JOBS = 5_000_000  # in an episode, as they are all drawn before it starts
OWN_LINK_KEYS = ("efficiency_scale", "min_efficiency", "max_efficiency")


def check(scenario: Scenario) -> None:
    if causes := [*_unmodelled(scenario), *_too_large(scenario)]:
        raise InputError(f"ns-3 cannot run scenario {scenario.name}: {'; '.join(causes)}")


def check_pools(pools: list[int]) -> None:
    if max(pools) > MAX_UES:
        raise InputError(
            f"ns-3 takes {MAX_UES} users in a cell, and this episode has {max(pools)} at once, "
            "counting those that have left but may still have jobs queued"
        )


def replaced_defaults(scenario: Scenario) -> list[str]:
    """A sentence for each default of the scenario in whose place ns-3 runs a model of its own."""
    radio = scenario.radio
    parts = [("link", radio.link, "lte"), ("scheduler", radio.scheduler, "fair")]
    return [
        f'ns-3 runs its own {key}, not the "{own}" of scenario {scenario.name}; '
        f'radio.{key} = "{like}" makes our simulator match it'
        for key, own, like in parts
        if own != like
    ]


def _unmodelled(scenario: Scenario) -> list[str]:
    radio = scenario.radio
    causes = [
        f'slices.{name}.kind is "compute", and it has no GPU (kind = "poisson" needs none)'
        for name, item in scenario.slices.items()
        if item.kind == "compute"
    ]
    if terrain := ", ".join(scenario.terrain_keys):
        causes.append(f"it has only plain sites in streets, so it cannot take {terrain}")
    if radio.bandwidth_mhz not in links.LTE_PRBS:
        widths = ", ".join(map(str, links.LTE_PRBS))
        causes.append(f"radio.bandwidth_mhz is {radio.bandwidth_mhz:g}, and LTE has {widths}")
    if radio.prbs:
        causes.append("it drops a short last group of PRBs, so it cannot take radio.prbs")
    stated = [key for key in OWN_LINK_KEYS if getattr(radio, f"stated_{key}") is not None]
    stated += [
        key
        for key, own in links.LTE_TIMING._asdict().items()
        if getattr(radio, key) not in (None, own)
    ]
    if not isinstance(radio.link, str):
        stated.append("link")
    if stated:
        keys = ", ".join(f"radio.{key}" for key in stated)
        causes.append(f"it has an LTE link of its own, so it cannot take {keys}")
    return causes


def _too_large(scenario: Scenario) -> list[str]:
    items = scenario.slices.values()
    jobs_per_s = sum(item.nominal_jobs_per_s * item.load for item in items)
    jobs = jobs_per_s * scenario.cells * (scenario.control.episode_s + WARMUP_S)
    users = sum(item.users or item.mean_sessions for item in items)
    sizes = [
        ("network.cells", scenario.cells, MAX_CELLS),
        ("control.episode_s", scenario.control.episode_s, MAX_EPISODE_S),
        ("the number of users in a cell", users, MAX_UES),
        ("the number of jobs in an episode", jobs, MAX_JOBS),
    ]
    return [
        f"{what} is {size:,.0f}, past its {most:,}" for what, size, most in sizes if size > most
    ]
