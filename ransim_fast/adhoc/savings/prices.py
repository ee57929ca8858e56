"""The first two beacons: each node prices its energy and its outages, and finds its heads."""

import math
from typing import Any

import numpy as np

from ransim_fast.adhoc.beacons import Heard, Nodes
from ransim_fast.adhoc.kernel import kernel
from ransim_fast.adhoc.savings.records import NOBODY

# The price of energy is (mean battery ÷ own battery) ^ steepness, each with a reserve added.
RESERVE_UNITS = 8.0
MAX_PRICE = 4.0
MEAN_LEAK = 0.02  # toward its own battery, so that the dead drop out of the mean

# The cost of an outage, in units, is the exponential of a sum of terms in the shared debt.
FIRST_LOG_COST = -1.3  # when asked for 0.9
LOG_COST_SLOPE = 0.37  # on the logarithm of the share that may go unserved
DEBT_GAIN = 0.05
LATE_DEBT_GAIN = 2.0  # divided by the units left: a debt must be paid before the battery ends
LONE_DEBT_GAIN = 0.12  # divided by the nodes that share it
SLOW_DEBT_GAIN = 0.0035
DEBT_SPAN_ROUNDS = 7.0  # past this, a cubic term takes over
LOG_COST_SPAN = (-5.0, 4.0)
GIVING_UP = 4.0  # a head is not kept to spare a member more than this many outages' cost

# A node's credit rises by its allowance each round, and falls by 1 when it goes unserved.
MOST_UNSERVED = 0.25
ALLOWANCE_FACTOR = 2.4  # times the mean unserved share, where that is more
MAX_CREDIT_ROUNDS = 60.0
OVERDRAFT_GAIN = 0.4
LATE_OVERDRAFT_GAIN = 5.0  # divided by the units left

DRIFT = 0.04  # ranges a round: a silent neighbour this close to the edge is taken to have left
NO_BID = -math.inf


@kernel
def is_usable(heard: Heard, k: int, nodes: int, range_m: float) -> bool:
    row = heard.row[k]
    return row < nodes or heard.distance_m[k] <= range_m * (1 - DRIFT * (row // nodes))


@kernel
def link_cost(own: Any, member_price: float, head_price: float, distance_m: float) -> float:
    sending_j = own.send_j + own.send_j_per_m2 * distance_m * distance_m
    return member_price * sending_j + head_price * own.member_j


@kernel
def within(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def write_hellos(all_own: np.ndarray, nodes: Nodes, hellos: np.ndarray) -> None:
    """Book the last round, and announce role, price and debt."""
    for u in range(len(all_own)):
        own, hello, battery_j = all_own[u], hellos[u], nodes.battery_j[u]
        hello.id = u
        if not nodes.active[u]:
            own.started = False
            continue
        own.changed = nodes.head[u] != own.head
        if own.started:
            allowance = within(0.1 + 2.5 * (1 - own.asked), 0.0, MOST_UNSERVED)
            room = within(ALLOWANCE_FACTOR * (1 - own.asked), 0.0, 1 - own.asked / 2)
            allowance = within(allowance, room, math.inf)
            credit = own.credit_rounds + allowance - 1 + nodes.served[u]
            own.credit_rounds = within(credit, -math.inf, MAX_CREDIT_ROUNDS)
            own.debt_rounds += own.asked - nodes.served[u]
            slow = own.log_outage_cost + SLOW_DEBT_GAIN * own.debt_rounds
            own.log_outage_cost = within(slow, LOG_COST_SPAN[0], LOG_COST_SPAN[1])
            leak_j = MEAN_LEAK * (battery_j - own.mean_battery_j)
            own.mean_battery_j += battery_j - own.battery_j + leak_j
        else:
            far_j = own.send_j_per_m2 * own.range_m * own.range_m
            own.unit_j = nodes.backhaul_j[u] + 4 * (own.send_j + own.member_j) + far_j / 2 + 1e-12
            own.log_outage_cost = FIRST_LOG_COST - LOG_COST_SLOPE * math.log(10.01 - 10 * own.asked)
            own.mean_battery_j, own.neighbours = battery_j, 10.0
        if own.changed or not own.started:
            own.bid = NO_BID
        own.started, own.head, own.battery_j = True, nodes.head[u], battery_j

        reserve_j = RESERVE_UNITS * own.unit_j
        behind = (within(1.0 * own.mean_battery_j, 0.0, math.inf) + reserve_j) / (
            battery_j + reserve_j
        )
        own.price = within(math.exp(own.steepness * math.log(behind)), 1 / MAX_PRICE, MAX_PRICE)
        hello.head, hello.price, hello.bid = own.head, own.price, own.bid
        hello.neighbours, hello.debt_rounds = own.neighbours, own.debt_rounds
        hello.log_outage_cost, hello.mean_battery_j = own.log_outage_cost, own.mean_battery_j


@kernel
def write_statuses(
    all_own: np.ndarray, nodes: Nodes, hellos: Heard, statuses: np.ndarray, all_inputs: np.ndarray
) -> None:
    """Share the debt with the neighbours, and announce the cost with and without one's head."""
    count = len(all_own)
    for u in range(count):
        own, status, inputs = all_own[u], statuses[u], all_inputs[u]
        status.id = u
        if not nodes.active[u]:
            continue
        nearest_id, nearest_m, nearest_price, next_m, next_price = (
            NOBODY,
            math.inf,
            0.0,
            math.inf,
            0.0,
        )
        fresh, debt, slow, mean_j = 0, 0.0, 0.0, 0.0
        status.vote_id, status.top_bid = u, NO_BID if own.head else own.bid
        for k in range(hellos.first[u], hellos.first[u + 1]):
            hello, distance_m = hellos.sent[hellos.row[k]], hellos.distance_m[k]
            if hellos.row[k] < count:  # both ends take the same weight, so sums are kept
                busier = own.neighbours if own.neighbours > hello.neighbours else hello.neighbours
                weight = 1 / (1 + busier)
                debt += weight * (hello.debt_rounds - own.debt_rounds)
                slow += weight * (hello.log_outage_cost - own.log_outage_cost)
                mean_j += weight * (hello.mean_battery_j - own.mean_battery_j)
                fresh += 1
            elif not is_usable(hellos, k, count, own.range_m) or (
                hello.head and not nodes.served[u]
            ):
                continue
            if hello.head:
                inputs.heads_heard += 0.5
                if distance_m < nearest_m:
                    next_m, next_price = nearest_m, nearest_price
                    nearest_id, nearest_m, nearest_price = hello.id, distance_m, hello.price
                    inputs.head_is_stale = hellos.row[k] // count
                elif distance_m < next_m:
                    next_m, next_price = distance_m, hello.price
            elif hello.bid > status.top_bid:
                status.vote_id, status.top_bid = hello.id, hello.bid

        # Many more neighbours than were announced would overshoot the average.
        damping = within((1 + own.neighbours) / (1.0 + fresh) * 1.5, 0.0, 1.0)
        own.neighbours = fresh
        own.debt_rounds += damping * debt
        own.log_outage_cost += damping * slow
        own.mean_battery_j += damping * mean_j
        log_cost = _log_outage_cost(own)
        own.outage_cost = outage = own.unit_j * math.exp(log_cost)

        nearest = link_cost(own, own.price, nearest_price, nearest_m)
        following = link_cost(own, own.price, next_price, next_m)
        if (nearest_m if own.head else next_m) < math.inf:
            nearest = within(nearest, 0.0, GIVING_UP * outage)
        nearest = nearest if nearest_m < math.inf else outage
        following = within(following, 0.0, GIVING_UP * outage) if next_m < math.inf else outage
        if own.head:
            status.head_id, status.cost = u, own.price * nodes.backhaul_j[u]
            status.fallback_m, status.fallback_cost = nearest_m, nearest
        else:
            status.head_id, status.distance_m, status.cost = nearest_id, nearest_m, nearest
            status.fallback_m, status.fallback_cost = next_m, following
        status.price, own.cost = own.price, status.cost

        inputs.head, inputs.changed, inputs.served = own.head, own.changed, nodes.served[u]
        inputs.head_gap = within(nearest_m / own.range_m, 0.0, 1.5)
        inputs.neighbours = math.sqrt(fresh) / 2 - 1.5
        inputs.price, inputs.outage_cost = 4 * (own.price - 1), log_cost + 1
        inputs.debt, inputs.credit = own.debt_rounds / 3, own.credit_rounds / 20
        inputs.battery = math.log(own.battery_j / own.unit_j + 1) - 3
        inputs.asked = 10 * (own.asked - 0.93)
        inputs.change_cost = 2 * own.change_j / own.unit_j
        inputs.backhaul_cost = 2 * nodes.backhaul_j[u] / own.unit_j - 1
        inputs.range_cost = 2 * own.send_j_per_m2 * own.range_m * own.range_m / own.unit_j
        inputs.member_cost = 10 * own.member_j / own.unit_j


@kernel
def _log_outage_cost(own: Any) -> float:
    units_left, past_span = own.battery_j / own.unit_j, own.debt_rounds / DEBT_SPAN_ROUNDS
    gain = DEBT_GAIN + LATE_DEBT_GAIN / (units_left + 3) + LONE_DEBT_GAIN / (1 + own.neighbours)
    shared = own.log_outage_cost + gain * own.debt_rounds + past_span * past_span * past_span
    shared = within(shared, LOG_COST_SPAN[0], LOG_COST_SPAN[1])
    overdraft = within(-1.0 * own.credit_rounds, 0.0, math.inf)
    urgency = OVERDRAFT_GAIN + LATE_OVERDRAFT_GAIN / (units_left + 3)
    return within(shared + urgency * overdraft, LOG_COST_SPAN[0], LOG_COST_SPAN[1])
