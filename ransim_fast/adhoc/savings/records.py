"""What a node keeps, and what its three beacons carry.

A node's *price* says how dear its energy is: 1 at the mean battery nearby, and more below it.
A *cost* is joules times that price. A *saving* is a fall in the cost of a round, in *units*:
a unit is about what a head spends in a round.
"""

from numpy import float32, int32

from ransim_fast.adhoc.kernel import record

NOBODY = -1

OWN = record(
    # Its settings.
    asked=float32,  # the share of rounds to be served
    steepness=float32,  # of its price
    range_m=float32,
    change_j=float32,
    send_j=float32,
    send_j_per_m2=float32,
    member_j=float32,
    # Its own history.
    started=bool,
    head=bool,
    changed=bool,
    battery_j=float,
    unit_j=float32,
    credit_rounds=float32,  # how long it can go unserved before it must act
    # Averaged with the neighbours' each round, which keeps their sum over the network.
    debt_rounds=float32,  # rounds asked for, less rounds served
    log_outage_cost=float32,  # the slow part: the debt summed over time
    mean_battery_j=float32,
    # Its latest reckoning.
    neighbours=float32,
    price=float32,
    outage_cost=float32,  # of a round unserved
    cost=float32,  # of this round, if nothing changes
    bid=float32,  # a member's saving as a head; for a head, minus its worth in units
    saving=float32,  # of a change of role, after thresholds
    relief=float32,  # the part of that which needs heads to resign
    first_relief=float32,  # the cost saved by the first such head
)

HELLO = record(
    id=int32,
    head=bool,
    price=float32,
    bid=float32,
    neighbours=float32,
    debt_rounds=float32,
    log_outage_cost=float32,
    mean_battery_j=float32,
)

STATUS = record(
    id=int32,
    head_id=int32,  # its nearest head; itself if it is one
    distance_m=float32,
    cost=float32,
    fallback_m=float32,  # to the next head, were that one to resign
    fallback_cost=float32,
    price=float32,
    vote_id=int32,  # the neighbour with the highest bid
    top_bid=float32,
)

OFFER = record(
    id=int32,
    head=bool,
    margin=float32,  # above 0 if it offers to change role
    worth=float32,  # a head's: the cost that its members would add by falling back
    first_id=int32,  # heads that it would relieve, if their worth is within the limit
    first_limit=float32,
    second_id=int32,
    second_limit=float32,
)

# One round's beacons, boiled down for a learned policy. All are scaled to about ±1.
INPUTS = record(
    **dict.fromkeys(
        [
            *("saving", "saving_sign", "saving_alone", "first_relief", "second_relief"),
            *("contested", "backup", "stale_saving", "stale_share", "rival_bid", "last_bid"),
            "relieved_price",
            *("members", "member_gap", "unserved", "neighbours"),
            *("head", "changed", "served", "heads_heard", "head_gap", "head_is_stale"),
            *("price", "outage_cost", "debt", "credit", "battery", "asked"),
            *("change_cost", "backhaul_cost", "range_cost", "member_cost"),
        ],
        float32,
    )
)
