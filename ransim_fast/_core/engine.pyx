"""The engine's entry points. `ransim_fast.Simulator` checks every argument before it gets here."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from .checks cimport RANSIM_CHECKED
from .config cimport (
    HARQ_SLOTS, HEADINGS, LINK_LOWEST_DB, LINK_POINTS, LINK_POINTS_PER_DB, MAX_CELLS, MAX_SLICES,
    PLANS, QUANTILES, TICKS_PER_S, TIME_STEPS, Command, Config, Setting, tick_s,
)
from .control cimport command_cell, commands_at, issue
from .cpu cimport tuned_void
from .dwelling cimport settle
from .fastmath cimport fast_log2, higher, lower
from .jobs cimport Job, job_time_s, job_user
from .measure cimport measure_observed
from .network cimport serve
from .observe cimport (
    add_commands, observe_commands, observe_targets, start_world_step, write_command,
)
from .plans cimport FEWEST_PLANS, serve_plans
from .queues cimport first_job_of, job_mbit
from .quotas cimport hold_quotas
from .radio cimport path_loss_db
from .random cimport substream
from .records cimport JobRecord, Recorder
from .rules cimport Rule, direct_rule, lookahead_rule, needs_rule, queue_rule
from .state cimport (
    ACTIVE, RULE_MEMORY, VACANT, Branch, Burst, Control, Episode, GpuJob, Measurement, Network,
    Scratch, World, bind_branch, bind_episode, bind_scratch,
)
from .terrain cimport Terrain
from .waiting cimport count_waiting
from .world cimport draw, redraw_future, reset_world

BOUNDS_CHECKED = bool(RANSIM_CHECKED)
SIZES = {
    "cells": MAX_CELLS, "slices": MAX_SLICES, "quantiles": QUANTILES, "headings": HEADINGS,
    "ticks_per_s": TICKS_PER_S, "time_steps": TIME_STEPS, "rule_memory": RULE_MEMORY,
    "link_points": LINK_POINTS, "link_points_per_db": LINK_POINTS_PER_DB,
    "link_lowest_db": LINK_LOWEST_DB, "harq_slots": HARQ_SLOTS,
}
RULE_ADDRESSES = {
    "queue": <size_t>queue_rule, "lookahead": <size_t>lookahead_rule, "needs": <size_t>needs_rule,
    "direct": <size_t>direct_rule,
}


class RuleFault(Exception):
    """Its argument is what a user's rule returned in place of 0."""


def rule_records():
    """The layouts of the three structs that a rule is given."""
    cdef Setting setting
    cdef Measurement measured
    cdef Command command
    views = <Setting[:1]>&setting, <Measurement[:1]>&measured, <Command[:1]>&command
    return [np.dtype(np.asarray(view).dtype.descr, align=True) for view in views]


def count_latencies(
    const unsigned char[::1] records, float shortest_s, float bins_per_doubling,
    int64_t[:, ::1] counts,
):
    """Add each job to `counts[slice, bin]`, by the logarithm of its time from arrival to its end."""
    cdef const JobRecord* job
    cdef float doublings, last_bin = counts.shape[1] - 1
    cdef size_t i
    with nogil:
        for i in range(records.shape[0] // sizeof(JobRecord)):
            job = <const JobRecord*>&records[0] + i
            doublings = fast_log2(higher((job.radio_s + job.gpu_s) / shortest_s, 1))
            if 0 <= job.slice < counts.shape[0]:
                counts[job.slice, <int>lower(doublings * bins_per_doubling, last_bin)] += 1


cdef void copy_network(Network* target, const Network* source) noexcept nogil:
    """Only the flows and GPU jobs in use."""
    memcpy(target.head, source.head, <char*>(source.flows + source.head.flows) - <char*>source.head)
    memcpy(target.gpu_jobs, source.gpu_jobs, source.head.gpu_jobs * sizeof(GpuJob))


cdef class Engine:
    """A scenario's constants. States are rows of bytes that the caller owns."""

    cdef Config config
    cdef Terrain terrain
    cdef Burst[::1] scripted
    cdef readonly size_t state_bytes, branch_bytes
    cdef list traces  # the arrays that `config` points into

    def __init__(self, Config config, list bursts, list traces, dict terrain):
        cdef Episode episode
        cdef Branch branch
        self.config, self.traces = config, traces
        if terrain is not None:
            self.terrain = terrain
            self.config.terrain = <size_t>&self.terrain
        if config.has_quotas:
            hold_quotas(&self.config, &self.config.warmup_command)
        self.state_bytes = bind_episode(&self.config, NULL, &episode)
        self.branch_bytes = bind_branch(&self.config, NULL, &branch)
        layout = [("stream", "u8")] + [(name, "i4") for name in (
            "start_tick", "end_tick", "cell", "slice", "sessions", "announced")]
        self.scripted = np.array([(0, *burst) for burst in bursts], dtype=layout)

    def reset(self, unsigned char[:, ::1] states, const uint64_t[::1] seeds):
        """Fill zeroed states, ready for their warm-up."""
        cdef const Config* config = &self.config
        cdef Episode episode
        cdef Py_ssize_t e
        cdef int i
        with nogil:
            for e in range(states.shape[0]):
                bind_episode(config, <char*>&states[e, 0], &episode)
                reset_world(config, &episode.world, seeds[e])
                for i in range(config.scripted_bursts):
                    episode.world.bursts[i] = self.scripted[i]
                    episode.world.bursts[i].stream = substream(~seeds[e], ~<uint64_t>i)
                for i in range((config.delay_ticks + 1) * config.cells):
                    episode.control.line[i] = config.warmup_command
                for i in range(config.cells):
                    episode.network.cells[i].measured.spectral_efficiency = config.nominal_efficiency
                    episode.network.cells[i].edge_free_s = -config.warmup_ticks

    def run(
        self, unsigned char[:, ::1] states, size_t rule, const float[:, :, :, ::1] theta,
        int ticks, float[:, :, ::1] observations, unsigned char[::1] records=None,
    ):
        """Take steps of `ticks` under `theta[episode, step, cell]`. Returns the records' count."""
        cdef Scratch scratch
        memory = make_scratch(&self.config, False, &scratch)
        cdef Episode episode
        cdef Recorder recorder = recorder_into(records)
        cdef Py_ssize_t e, step
        cdef bint overflowed = False
        with nogil:
            for e in range(states.shape[0]):
                bind_episode(&self.config, <char*>&states[e, 0], &episode)
                recorder.episode = e
                for step in range(theta.shape[1]):
                    run_step(
                        &self.config, &episode, <Rule>rule, &theta[e, step, 0, 0], theta.shape[3],
                        ticks, &observations[e, step, 0], &scratch,
                        &recorder if recorder.records else NULL)
                overflowed |= episode.world.head.overflowed | episode.network.head.overflowed
        refuse_failure(overflowed, scratch.rule_faults)
        return recorder.count

    def redraw(self, unsigned char[:, ::1] states, uint64_t seed, uint64_t future):
        cdef Episode episode
        cdef Py_ssize_t e
        for e in range(states.shape[0]):
            bind_episode(&self.config, <char*>&states[e, 0], &episode)
            redraw_future(&self.config, &episode.world, seed, future)

    def branch(
        self, const unsigned char[:, ::1] states, size_t rule, const float[:, :, :, :, ::1] plans,
        int step_ticks, uint64_t seed, uint64_t first_future, float[:, :, :, ::1] shared,
        float[:, :, :, :, ::1] branched,
    ):
        """Serve `plans[episode, plan, knot, cell]` on redrawn futures, leaving `states` alone.

        Target fields go to `shared[episode, future, step]` for the whole steps inside the
        delay, and to `branched[episode, future, plan, step]` after them.
        """
        cdef const Config* config = &self.config
        cdef Py_ssize_t count = plans.shape[1], e, future, k
        cdef Scratch scratch
        memory = make_scratch(config, config.is_plain and count >= FEWEST_PLANS, &scratch)
        cdef unsigned char[::1] copy = np.empty(self.state_bytes, np.uint8)
        cdef unsigned char[:, ::1] blocks = np.empty((count, self.branch_bytes), np.uint8)
        cdef unsigned char[::1] pointers = np.empty(count * sizeof(Branch), np.uint8)
        cdef Branch* branches = <Branch*>&pointers[0]
        cdef Episode episode
        cdef bint overflowed = False
        with nogil:
            bind_episode(config, <char*>&copy[0], &episode)
            for k in range(count):
                bind_branch(config, <char*>&blocks[k, 0], &branches[k])
            for e in range(states.shape[0]):
                for future in range(branched.shape[1]):
                    memcpy(&copy[0], &states[e, 0], self.state_bytes)
                    redraw_future(config, &episode.world, seed, first_future + future)
                    run_branches(config, &episode, branches, <Rule>rule, plans[e], step_ticks,
                                 shared[e, future], branched[e, future], &scratch)
                    overflowed |= episode.world.head.overflowed
                    for k in range(count):
                        overflowed |= branches[k].network.head.overflowed
        refuse_failure(overflowed, scratch.rule_faults)

    def waiting(
        self, const unsigned char[:, ::1] states, bint only_overdue, unsigned char[::1] records=None
    ):
        """Jobs on the radio or at a GPU, by episode, cell and slice. `records` must hold them all."""
        cdef const Config* config = &self.config
        cdef Episode episode
        cdef Recorder recorder = recorder_into(records)
        cdef Py_ssize_t e
        found = np.zeros((states.shape[0], config.cells, config.slices), np.int64)
        cdef int64_t[:, :, ::1] counts = found
        with nogil:
            for e in range(states.shape[0]):
                bind_episode(config, <char*>&states[e, 0], &episode)
                recorder.episode = e
                count_waiting(config, &episode, only_overdue, &counts[e, 0, 0],
                              &recorder if recorder.records else NULL)
        return found

    def totals(self, const unsigned char[:, ::1] states):
        """Mbit delivered and seconds of the carrier used, each by episode, cell and slice."""
        cdef Episode episode
        cdef Py_ssize_t e, i, queues = self.config.cells * self.config.slices
        found = np.empty((2, states.shape[0], queues))
        cdef double[:, ::1] delivered_mbit = found[0], airtime_s = found[1]
        for e in range(states.shape[0]):
            bind_episode(&self.config, <char*>&states[e, 0], &episode)
            for i in range(queues):
                delivered_mbit[e, i] = episode.network.queues[i].delivered_mbit
                airtime_s[e, i] = episode.network.queues[i].airtime_s
        return found.reshape(2, -1, self.config.cells, self.config.slices)

    def warmup_commands(self, float[:, ::1] commands):
        """Fill `commands[cell]` with the shares, offload and power that an episode starts under."""
        cdef int c
        for c in range(self.config.cells):
            write_command(&self.config, &self.config.warmup_command, 1, &commands[c, 0])

    def command(
        self, size_t rule, const float[:, ::1] theta, const float[::1] row,
        const float[:, ::1] announced, int ticks, float[:, ::1] memory, float[:, ::1] commands,
    ):
        """Run the rule for `ticks` (1 or more) that were each observed as `row`. Returns its faults."""
        cdef const Config* config = &self.config
        cdef Measurement measured
        cdef Command command
        cdef int faults = 0, c, _
        for c in range(config.cells):
            measure_observed(config, &row[0], &announced[c, 0], c, &measured)
            for _ in range(ticks):
                faults |= command_cell(
                    config, <Rule>rule, &theta[c, 0], &measured, &memory[c, 0], &command)
            write_command(config, &command, 1, &commands[c, 0])
        return faults

    def last_tick(self, const unsigned char[::1] state):
        """The latest tick's (arrival_s, mbit, slot, cell, slice), and gains [slot, cell]."""
        cdef const Config* config = &self.config
        cdef Episode episode
        cdef const Job* job
        cdef int c, s, u
        bind_episode(config, <char*>&state[0], &episode)
        world = &episode.world
        start_s = (world.head.tick - 1 - config.warmup_ticks) * tick_s()
        arrivals = []
        for c in range(config.cells):
            for s in range(config.slices):
                job = first_job_of(config, world, c, s, 0)
                while job < first_job_of(config, world, c + 1, s, 0):
                    arrivals.append((start_s + job_time_s(job[0]), job_mbit(config, world, s, job),
                                     job_user(job[0]), c, s))
                    job += 1
        found = np.zeros((world.head.user_end, config.cells), np.float32)
        cdef float[:, ::1] gains = found
        for u in range(world.head.user_end):
            if world.users[u].presence != VACANT:
                for c in range(config.cells):
                    gains[u, c] = world.interference[<size_t>c * config.user_capacity + u]
                gains[u, world.cell[u]] = world.signal[u]
        return arrivals, found

    def users(self, const unsigned char[::1] state):
        """(slot, x_m, y_m, cell, slice, snr_db) of every active user."""
        cdef Episode episode
        cdef int u
        bind_episode(&self.config, <char*>&state[0], &episode)
        found = []
        for u in range(episode.world.head.user_end):
            user = &episode.world.users[u]
            if user.presence == ACTIVE:
                found.append((u, episode.world.x_m[u], episode.world.y_m[u], episode.world.cell[u],
                              user.slice, 10 * np.log10(episode.world.signal[u])))
        return found

    def survey(self, int count):
        """Gains [cell, user, cell] of so many users of each cell of a terrain, always the same."""
        cdef const Config* config = &self.config
        if not config.terrain:
            raise ValueError("only a terrain can be surveyed")
        cdef unsigned char[::1] state = np.zeros(self.state_bytes, np.uint8)
        found = np.empty((config.cells, count, config.cells), np.float32)
        cdef float[:, :, ::1] gains = found
        cdef Episode episode
        cdef int home, i, c
        bind_episode(config, <char*>&state[0], &episode)
        for home in range(config.cells):
            episode.world.users[0].home = home
            for i in range(count):
                settle(config, &episode.world, 0, False)
                for c in range(config.cells):
                    gains[home, i, c] = episode.world.interference[<size_t>c * config.user_capacity]
        return found

    def path_loss_db(self, int cell, float x_m, float y_m):
        if not 0 <= cell < self.config.cells:
            raise IndexError(f"there is no cell {cell}")
        return path_loss_db(&self.config.sites, cell, x_m, y_m)


cdef make_scratch(const Config* config, bint for_plans, Scratch* scratch):
    """Returns its memory, for the caller to keep alive."""
    cdef unsigned char[::1] memory = np.zeros(bind_scratch(config, for_plans, NULL, scratch), np.uint8)
    bind_scratch(config, for_plans, <char*>&memory[0], scratch)
    return memory


cdef Recorder recorder_into(unsigned char[::1] records):
    if records is None or not records.shape[0]:
        return Recorder(NULL, 0, 0, 0)
    return Recorder(<JobRecord*>&records[0], 0, records.shape[0] // sizeof(JobRecord), 0)


cdef refuse_failure(bint overflowed, int rule_faults):
    if rule_faults:
        raise RuleFault(rule_faults)
    # Capacities stand ten standard deviations above the peak load, so this would be a bug.
    if overflowed:
        raise RuntimeError("an episode outgrew the memory set aside for it; its results are void")


# Nearly all the time is spent under these three, which are compiled once for each kind of CPU.
cdef tuned_void draw_tick(const Config* config, World* world) noexcept nogil:
    draw(config, world)


cdef tuned_void serve_tick(
    const Config* config, const World* world, const Control* control, Network* network,
    Scratch* scratch, Recorder* recorder,
) noexcept nogil:
    serve(config, world, network, commands_at(config, control, world.head.tick - 1), scratch, recorder)


cdef tuned_void serve_at_once(
    const Config* config, const World* world, Branch* branches, int count, Scratch* scratch
) noexcept nogil:
    serve_plans(config, world, branches, count, scratch)


cdef void serve_branches(
    const Config* config, const World* world, Branch* branches, Py_ssize_t count, Scratch* scratch
) noexcept nogil:
    cdef Py_ssize_t first = 0, k
    while config.is_plain and count - first >= FEWEST_PLANS:
        serve_at_once(config, world, branches + first, min(count - first, PLANS), scratch)
        first += PLANS
    for k in range(first, count):
        serve_tick(config, world, &branches[k].control, &branches[k].network, scratch, NULL)


cdef void run_step(
    const Config* config, Episode* episode, Rule rule, const float* theta, int parameters,
    int ticks, float* row, Scratch* scratch, Recorder* recorder,
) noexcept nogil:
    cdef Command* pending
    cdef Command* effective
    cdef int tick, c
    for tick in range(episode.world.head.tick, episode.world.head.tick + ticks):
        pending = issue(config, rule, theta, parameters, &episode.network, &episode.control, tick,
                        &scratch.rule_faults)
        if tick < config.warmup_ticks:  # the rule runs only to fill its memory
            for c in range(config.cells):
                pending[c] = config.warmup_command
        effective = commands_at(config, &episode.control, tick)
        draw_tick(config, &episode.world)
        serve_tick(config, &episode.world, &episode.control, &episode.network, scratch, recorder)
        add_commands(config, pending, scratch.pending_sum)
        add_commands(config, effective, scratch.effective_sum)
    observe_targets(config, &episode.world, &episode.network, ticks, row)
    observe_commands(config, scratch.pending_sum, ticks, row + config.columns.pending)
    observe_commands(config, scratch.effective_sum, ticks, row + config.columns.effective)
    start_world_step(config, &episode.world)


cdef void run_branches(
    const Config* config, Episode* episode, Branch* branches, Rule rule,
    const float[:, :, :, ::1] plans, int step_ticks, float[:, ::1] shared,
    float[:, :, ::1] branched, Scratch* scratch,
) noexcept nogil:
    """Draw each tick once. Inside the delay serve it once too; after it, once for each plan."""
    cdef Py_ssize_t count = plans.shape[0], k
    cdef int ticks = (shared.shape[0] + branched.shape[1]) * step_ticks, ahead, tick, step
    cdef bint together, closing
    for k in range(count):
        memcpy(branches[k].control.memory, episode.control.memory,
               <char*>episode.network.head - <char*>episode.control.memory)

    for ahead in range(ticks):
        tick = episode.world.head.tick
        step = ahead // step_ticks
        together = ahead < config.delay_ticks
        closing = (ahead + 1) % step_ticks == 0
        draw_tick(config, &episode.world)
        for k in range(count if ahead == config.delay_ticks else 0):
            copy_network(&branches[k].network, &episode.network)
        if ahead + config.delay_ticks < ticks:  # a later command could not take effect
            for k in range(count):
                issue(config, rule, &plans[k, min(step, 1), 0, 0], plans.shape[3],
                      &episode.network if together else &branches[k].network,
                      &branches[k].control, tick, &scratch.rule_faults)
        if together:
            serve_tick(config, &episode.world, &episode.control, &episode.network, scratch, NULL)
            if closing:
                observe_targets(config, &episode.world, &episode.network, step_ticks, &shared[step, 0])
        else:
            serve_branches(config, &episode.world, branches, count, scratch)
            for k in range(count if closing else 0):
                observe_targets(config, &episode.world, &branches[k].network, step_ticks,
                                &branched[k, step - shared.shape[0], 0])
        if closing:
            start_world_step(config, &episode.world)
