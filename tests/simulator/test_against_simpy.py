"""The engine's queues and GPUs against a SimPy model that shares no code with them."""

import numpy as np
import pytest
import simpy
from helpers import NOMINAL

from ransim_fast import Simulator
from ransim_fast.rules import warmup_shares

SECONDS = 30


class Server:
    """Works on its jobs at `rate(job, jobs)`, and replans whenever anything changes."""

    def __init__(self, env, rate):
        self.env, self.rate, self.jobs, self.rates, self.since, self.plan = env, rate, [], [], 0, 0

    def serve(self, job, work):
        """Returns whether the job finished before it expired."""
        job["work"], job["done"] = work, self.env.event()
        self.change(lambda: self.jobs.append(job))
        yield job["done"] | self.env.timeout(max(job["expiry"] - self.env.now, 0))
        self.change(lambda: self.jobs.remove(job))
        return job["done"].triggered

    def change(self, action=lambda: None):
        for job, rate in zip(self.jobs, self.rates, strict=True):
            job["work"] -= rate * (self.env.now - self.since)
        action()
        self.since, self.plan = self.env.now, self.plan + 1
        self.rates = [self.rate(job, self.jobs) for job in self.jobs]
        for job, rate in zip(self.jobs, self.rates, strict=True):
            if rate:
                self.env.process(self.finish(job, max(job["work"], 0) / rate, self.plan))

    def finish(self, job, after_s, plan):
        yield self.env.timeout(after_s)
        if plan == self.plan and not job["done"].triggered:
            job["done"].succeed()


def reference(scenario, records, shares):
    """(radio_s, gpu_s, outcome) for the same arrivals, sizes, links and offload choices."""
    env, slices = simpy.Environment(initial_time=-5), list(scenario.slices.values())
    share = np.tile(list(warmup_shares(scenario).values()), (scenario.cells, 1))

    def radio_rate(job, jobs):
        return (job is jobs[0]) * share[job["queue"]] * scenario.radio.bandwidth_mhz * job["link"]

    radios = {queue: Server(env, radio_rate) for queue in np.ndindex(share.shape)}
    edges = [Server(env, lambda job, jobs: float(job is jobs[0])) for _ in range(scenario.cells)]
    cloud = Server(env, lambda job, jobs: 1 / (len(jobs) + scenario.cloud.tenants))
    results = np.full((len(records), 3), np.nan)

    def commands():
        yield env.timeout(5 + scenario.control.delay_s)
        for new in shares:
            share[:] = new
            for radio in radios.values():
                radio.change()
            yield env.timeout(1)

    def life(index, arrival, mbit, link, cell, slice_index, offloaded):
        item = slices[slice_index]
        expiry = arrival + item.deadline_s * scenario.network.drop_after_deadlines
        job = {"id": index, "expiry": expiry, "queue": (cell, slice_index), "link": link}
        yield env.timeout(arrival - env.now)
        done = yield from radios[cell, slice_index].serve(job, mbit)
        sent = env.now
        if done and item.kind == "compute":
            server, gpu = (cloud, scenario.cloud) if offloaded else (edges[cell], scenario.edge)
            done = yield from server.serve(job, gpu.job_s * mbit / item.size_mbit)
            if done and offloaded:
                done = env.now + scenario.cloud.round_trip_s <= expiry
                yield env.timeout(min(scenario.cloud.round_trip_s, expiry - env.now))
        outcome = int(env.now - arrival > item.deadline_s) if done else 2
        results[index] = sent - arrival, env.now - sent, outcome

    env.process(commands())
    columns = ["arrival_s", "mbit", "spectral_efficiency", "cell", "slice", "offloaded"]
    for index, values in enumerate(records[columns].tolist()):
        env.process(life(index, *values))
    env.run()
    return results


@pytest.mark.parametrize(("delay_s", "seed"), [(0, 0), (0.7, 1)])
def test_every_job_agrees_with_simpy(delay_s, seed):
    # Still users, full power and sites far apart: each user keeps its own link quality.
    second_compute = {**NOMINAL.to_dict()["slices"]["ai"], "deadline_s": 0.15, "size_kbit": 200}
    scenario = NOMINAL.replace(
        network={"site_spacing_m": 1e5},
        users={"speed_m_per_s": 0},
        radio={"bandwidth_mhz": 10},
        control={"delay_s": delay_s},
        cloud={"tenants_vary": False, "job_s": 0.04},
        edge={"job_s": 0.15},
        groups={"count": 12},
        slices={"xr": {"load": 0.5}, "voice": {"load": 0.3}, "vision": second_compute},
    )
    simulator = Simulator(scenario, [seed], "direct", record_jobs=True)
    warmup = simulator.jobs
    shares = np.random.default_rng(seed).dirichlet([3, 3, 0.4, 1], (SECONDS, 3)).astype("f4") * 0.99
    simulator.run(np.concatenate([shares, np.broadcast_to([0.5, 0], (SECONDS, 3, 2))], -1)[None])
    records = np.concatenate([warmup, simulator.jobs])
    expected = reference(scenario, records, shares)

    # Jobs still in the system have no record, and would have slowed the last ones.
    settled = records["arrival_s"] < SECONDS - 8
    records, expected = records[settled], expected[settled]
    np.testing.assert_allclose(records["radio_s"], expected[:, 0], atol=2e-4)
    np.testing.assert_allclose(records["gpu_s"], expected[:, 1], atol=2e-4)
    np.testing.assert_array_equal(records["outcome"], expected[:, 2])
    at_gpu = records[records["gpu_s"] > 0]
    assert len(set(at_gpu[["offloaded", "outcome"]].tolist())) == 6
    assert set(records["outcome"][records["slice"] == 0]) == {0, 1, 2}


def fair_reference(scenario, arrivals, links, guaranteed):
    """Each job's (seconds until it left, whether it was dropped), in one cell."""
    env, slices = simpy.Environment(initial_time=-5), list(scenario.slices.values())
    shares = np.array(list(warmup_shares(scenario).values()))

    def rate(job, jobs):
        """Backlogged slices split the carrier by their guarantees, and their users equally."""
        busy = list({other["slice"] for other in jobs})
        claims = shares + 1e-3
        spare = (1 - shares[busy].sum()) * claims[job["slice"]] / claims[busy].sum()
        spare *= scenario.network.lend_idle_share
        peers = sum(other["slice"] == job["slice"] for other in jobs)
        return (shares[job["slice"]] + spare) / peers * scenario.radio.bandwidth_mhz * job["link"]

    radio, turns = Server(env, rate), {slot: simpy.Resource(env) for slot in links}
    results = np.full((len(arrivals), 2), np.nan)

    def commands():
        yield env.timeout(5)
        for new in guaranteed:
            radio.change(lambda new=new: np.copyto(shares, new))
            yield env.timeout(1)

    def life(index, arrival, mbit, slot, slice_index):
        drop_s = slices[slice_index].deadline_s * scenario.network.drop_after_deadlines
        yield env.timeout(arrival - env.now)
        with turns[slot].request() as turn:
            begun = turn in (yield turn | env.timeout(drop_s))
            if begun:
                job = {"id": index, "expiry": 1e3, "slice": slice_index, "link": links[slot]}
                yield from radio.serve(job, mbit)
        results[index] = env.now - arrival, not begun

    env.process(commands())
    for index, values in enumerate(arrivals[["arrival_s", "mbit", "slot", "slice"]].tolist()):
        env.process(life(index, *values))
    env.run(until=len(guaranteed))
    return results


@pytest.mark.parametrize("lend", [False, True])
def test_every_job_agrees_with_simpy_under_fair_sharing(lend):
    common = {"weight": 1, "nominal_jobs_per_s": 1, "load": 0, "size_spread": 0.4}
    joining = {"cell": 0, "start_s": 0, "duration_s": 100, "sessions": 3}
    scenario = NOMINAL.replace(
        network={"cells": 1, "lend_idle_share": lend, "drop_after_deadlines": 2},
        users={"speed_m_per_s": 0},
        radio={"bandwidth_mhz": 2.5, "scheduler": "fair"},
        control={"delay_s": 0, "period_s": 0.1},
        groups={"count": 0},
        slices={
            "xr": common | {"rate_hz": 30, "deadline_s": 0.04},
            "ai": common | {"kind": "poisson", "rate_hz": 6, "size_kbit": 200},
            "voice": common | {"size_kbit": 10},
            "alarms": common
            | {"kind": "poisson", "rate_hz": 5, "size_kbit": 4, "deadline_s": 0.02},
        },
        bursts=[joining | {"slice": name} for name in [*NOMINAL.slices, "alarms"]],
    )
    simulator = Simulator(scenario, [2], "direct", record_jobs=True)
    shares = np.random.default_rng(0).dirichlet([2, 2, 1, 1], 12).astype("f4") * 0.9
    ticks, ended = [], []
    for share in shares.repeat(10, axis=0):
        simulator.step([*share, 0, 0])
        ticks.append(simulator.last_tick())
        ended.append(simulator.jobs)
    arrivals, ended = np.concatenate([tick.arrivals for tick in ticks]), np.concatenate(ended)
    links = np.clip(0.75 * np.log2(1 + ticks[-1].gains[:, 0]), 0.25, 6)
    expected = fair_reference(scenario, arrivals, dict(enumerate(links)), shares)

    settled = arrivals["arrival_s"] < 9
    expected = expected[settled][np.argsort(arrivals["arrival_s"][settled])]
    ended = np.sort(ended[ended["arrival_s"] < 9], order="arrival_s")
    np.testing.assert_allclose(ended["radio_s"], expected[:, 0], atol=2e-4)
    np.testing.assert_array_equal(ended["outcome"] == 2, expected[:, 1])
    assert np.bincount(ended["outcome"]).min() > 10
