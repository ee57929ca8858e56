"""The third beacon: each node weighs a change of role, and neighbours settle their offers.

A member may stand as a head, alone or in relief of up to two heads in range. A head may resign.
"""

import math
from typing import Any

import numpy as np

from ransim_fast.adhoc.beacons import Heard, Nodes
from ransim_fast.adhoc.kernel import kernel
from ransim_fast.adhoc.savings.prices import GIVING_UP, is_usable, link_cost, within
from ransim_fast.adhoc.savings.records import NOBODY

PAYBACK_ROUNDS = 4.0  # over which a change of role must pay for itself
# Savings, in units, that are too small to act on.
STANDING_THRESHOLD = 0.1
RESIGNING_THRESHOLD = 0.03
SECOND_RELIEF_THRESHOLD = 0.8  # two heads may each be the other's fallback
# A node whose last bid was not the highest within two hops may have an unheard rival.
RIVAL_THRESHOLD = 0.15
RIVAL_DISCOUNT = 0.5  # on serving the unserved who voted for another


@kernel
def weigh(
    all_own: np.ndarray,
    nodes: Nodes,
    hellos: Heard,
    statuses: Heard,
    spared: np.ndarray,
    drafts: np.ndarray,
    all_inputs: np.ndarray,
) -> None:
    for u in range(len(all_own)):
        own, draft, inputs = all_own[u], drafts[u], all_inputs[u]
        draft.id, draft.head, draft.first_id, draft.second_id = u, nodes.head[u], NOBODY, NOBODY
        if not nodes.active[u]:
            own.saving = -1.0
            continue
        inputs.last_bid = within(1.0 * own.bid, -2.0, 2.0)
        if own.head:
            _weigh_resigning(own, statuses, draft, inputs)
        else:
            _weigh_standing(own, nodes.backhaul_j[u], hellos, statuses, spared, draft, inputs)
        inputs.saving, inputs.saving_sign = own.saving, within(5.0 * own.saving, -1.0, 1.0)


@kernel
def _weigh_resigning(own: Any, statuses: Heard, draft: Any, inputs: Any) -> None:
    u, count = draft.id, len(statuses.first) - 1
    worth = statuses.sent[u].fallback_cost - statuses.sent[u].cost
    for k in range(statuses.first[u], statuses.first[u + 1]):
        status, is_stale = statuses.sent[statuses.row[k]], statuses.row[k] >= count
        if status.head_id == u and is_usable(statuses, k, count, own.range_m):
            worth += status.fallback_cost - status.cost
            inputs.members += 0.1
            inputs.unserved += 0.25 * (status.fallback_m == math.inf)
            inputs.stale_saving += is_stale * (status.cost - status.fallback_cost) / own.unit_j
        inputs.stale_share += is_stale * 3 / (1 + own.neighbours)
    draft.worth, own.bid = worth, -worth / own.unit_j
    changing = own.price * own.change_j / PAYBACK_ROUNDS
    own.saving = own.bid - changing / own.unit_j - RESIGNING_THRESHOLD
    inputs.rival_bid = within(1.0 * statuses.sent[u].top_bid, -2.0, 2.0)


@kernel
def _weigh_standing(
    own: Any,
    backhaul_j: float,
    hellos: Heard,
    statuses: Heard,
    spared: np.ndarray,
    draft: Any,
    inputs: Any,
) -> None:
    """`spared` is scratch: by head, how much of its worth this node would take over."""
    u, count, unit_j = draft.id, len(statuses.first) - 1, own.unit_j
    mine, change_j = statuses.sent[u], own.change_j / PAYBACK_ROUNDS
    for k in range(hellos.first[u], hellos.first[u + 1]):
        spared[hellos.sent[hellos.row[k]].id] = 0

    # What it saves by standing with every head still in place.
    alone, top_bid = mine.cost - own.price * (backhaul_j + change_j), mine.top_bid
    contested = mine.cost if mine.head_id == NOBODY and mine.vote_id != u else 0.0
    spared[mine.head_id] += mine.fallback_cost - mine.cost
    stale, stale_saving, members, gaps, unserved, backup = 0, 0.0, 0, 0.0, 0, 0.0
    for k in range(statuses.first[u], statuses.first[u + 1]):
        status, distance_m = statuses.sent[statuses.row[k]], statuses.distance_m[k]
        is_stale = statuses.row[k] >= count
        if is_stale and (status.head_id == u or not is_usable(statuses, k, count, own.range_m)):
            continue
        if status.top_bid > top_bid and not is_stale:
            top_bid = status.top_bid
        joining = link_cost(own, status.price, own.price, distance_m)
        joins = distance_m < status.distance_m
        # Where service is worth far less than it costs, a nearer head would only prolong it.
        is_given_up = status.head_id != NOBODY and status.cost > GIVING_UP * own.outage_cost
        cost = GIVING_UP * own.outage_cost if is_given_up else status.cost
        saved = cost - joining if joins else 0.0
        falling_back = joining if distance_m < status.fallback_m else status.fallback_cost
        spared[status.head_id] += status.fallback_cost - falling_back - saved
        alone += saved
        if status.head_id == NOBODY:
            unserved += 1
            contested += saved if saved > 0 and status.vote_id != u else 0.0
        else:
            backup += status.fallback_cost - falling_back - saved
        stale, stale_saving = stale + is_stale, stale_saving + is_stale * saved
        members, gaps = members + joins, gaps + joins * distance_m * distance_m

    # The two heads in range whose resigning would save the most, by the worth they last gave.
    first, second = -2.0 * unit_j, -2.0 * unit_j
    for k in range(hellos.first[u], hellos.first[u + 1]):
        hello = hellos.sent[hellos.row[k]]
        if hello.head:
            worth = within(-1.0 * hello.bid * unit_j, 0.0, math.inf)
            relief = spared[hello.id] - worth - hello.price * change_j
            if relief > first:
                second, draft.second_id, draft.second_limit = (
                    first,
                    draft.first_id,
                    draft.first_limit,
                )
                first, draft.first_id, draft.first_limit = relief, hello.id, worth
                inputs.relieved_price = 4 * (hello.price - own.price)
            elif relief > second:
                second, draft.second_id, draft.second_limit = relief, hello.id, worth
    inputs.first_relief, inputs.second_relief = first / unit_j, second / unit_j
    second -= SECOND_RELIEF_THRESHOLD * unit_j
    if first <= 0:
        first, draft.first_id = 0.0, NOBODY
    if second <= 0:
        second, draft.second_id = 0.0, NOBODY
    draft.second_limit += second

    is_unrivalled = own.bid > 0 and own.bid >= top_bid
    own.first_relief, own.relief = first, (first + second) / unit_j
    own.saving = own.bid = alone / unit_j + own.relief - STANDING_THRESHOLD
    if not is_unrivalled:
        own.saving -= RIVAL_THRESHOLD + RIVAL_DISCOUNT * contested / unit_j

    inputs.saving_alone, inputs.contested = alone / unit_j, contested / unit_j
    inputs.backup, inputs.rival_bid = backup / unit_j / 2, within(1.0 * top_bid, -2.0, 2.0)
    inputs.stale_saving, inputs.stale_share = (
        stale_saving / unit_j,
        3 * stale / (1 + own.neighbours),
    )
    inputs.members, inputs.unserved = members / 10, unserved / 4
    inputs.member_gap = 4 * gaps / (members + 1) / (own.range_m * own.range_m)


@kernel
def write_offers(
    all_own: np.ndarray, active: np.ndarray, margin: np.ndarray, drafts: np.ndarray
) -> None:
    """An offer stands even if the first head's worth has risen, as far as its margin allows."""
    for u in range(len(all_own)):
        own, draft = all_own[u], drafts[u]
        draft.margin = margin[u] if active[u] else -1.0
        draft.first_limit += within(1.0 * margin[u] * own.unit_j, 0.0, 1.0 * own.first_relief)


@kernel
def settle(all_own: np.ndarray, offers: Heard, heads: np.ndarray) -> None:
    """Of offers that would do the same job, the highest is taken. Only fresh ones count."""
    count = len(all_own)
    for u in range(count):
        mine = offers.sent[u]
        if not (mine.head or mine.margin > 0):
            continue
        outbid, relieved, best, refusals = False, False, 0.0, 0
        for k in range(offers.first[u], offers.first[u + 1]):
            if offers.row[k] >= count:
                continue
            other = offers.sent[offers.row[k]]
            is_rival = other.head == mine.head and (
                mine.first_id == NOBODY
                or mine.first_id == other.first_id
                or mine.first_id == other.second_id
            )
            is_higher = other.margin > mine.margin or (other.margin == mine.margin and other.id < u)
            outbid |= is_rival and is_higher
            if other.margin > best and (other.first_id == u or other.second_id == u):
                limit = other.first_limit if other.first_id == u else other.second_limit
                best, relieved = other.margin, mine.worth <= limit
            refusals += other.id == mine.first_id and other.worth > mine.first_limit
            refusals += other.id == mine.second_id and other.worth > mine.second_limit
        if mine.head:
            heads[u] = not (relieved or (mine.margin > 0 and not outbid))
        elif outbid:
            all_own[u].bid = -1.0  # its saving has just been taken
        else:
            named = (mine.first_id != NOBODY) + (mine.second_id != NOBODY)
            heads[u] = refusals < named or mine.margin > all_own[u].relief
