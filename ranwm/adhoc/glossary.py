"""Our words for ad hoc networks, as pages explain them to a reader who has not seen the docs."""

from collections.abc import Iterable

from ranwm.reporting.marks import short_names

TERMS = {
    "round": "One second. Each node is a head or not, pays energy for its role, and moves.",
    "head": "A node that gathers the packets of the members around it, and so drains faster.",
    "served": "A living node is served in a round if it is a head or within range of one.",
    "served rounds": "The rounds in which a node was served, averaged over all nodes. It rewards "
    "both long life and coverage. Higher is better.",
    "connectivity": "The share of living nodes' rounds in which they were served.",
    "first death": "The round in which the first battery runs out.",
    "half dead": "The round by which half of the batteries have run out.",
    "worst unserved": "The share of its life in which the worst-off node was not served.",
    "longest outage": "The most rounds in a row that any living node went unserved.",
    "classic": "A published protocol: Lowest-ID, WCA, LEACH, HEED or DMAC. The best classic is the "
    "one, of those run, that served most rounds in a scenario.",
    "asked": "The connectivity that a policy was told to hold. A classic cannot be told.",
    "bound": "The most served rounds that any policy could reach, if no node moves.",
    "episode": "One simulated run. Its seed fixes the movement, the same for all policies.",
}
POLICIES = {
    "g-rssm": "A policy learned only inside a graph world model, with no protocol beneath it. It "
    "sees every link and battery, and steers to the coverage asked of it.",
    "wm-cluster": "A protocol learned inside a world model. Nodes know only their batteries and "
    "their neighbours' beacons. It holds the coverage asked of it, and no more, to live longer.",
    "savings": "The protocol of wm-cluster with nothing learned: a node changes role whenever its "
    "neighbourhood would save energy.",
    "memoryless": "wm-cluster, trained and run without its recurrent state.",
    "model-free": "The same network as wm-cluster, trained in the simulator with no world model.",
    "model-free-long": "model-free, trained for many times as long.",
    "lowest-id": "Lowest-ID: among uncovered neighbours, the lowest number becomes the head.",
    "dmac": "DMAC: among uncovered neighbours, the one with most energy becomes the head.",
    "wca": "WCA: elects heads by a weight of degree, distance, speed and time as a head.",
    "leach": "LEACH: nodes volunteer as heads at random, whatever the range.",
    "heed": "HEED: clusters afresh every few rounds, favouring nodes with energy left.",
    "greedy": "A central greedy cover that sees the whole network: a reference, not a protocol.",
    "all-heads": "Every node is a head: a check on the metrics.",
    "frozen": "Lowest-ID's first heads, kept for good: a check on the metrics.",
}


def terms_with(policies: Iterable[str]) -> list[tuple[str, str]]:
    """What each policy is, and then what our words mean."""
    named = short_names(policies).items()
    own = "A user's own policy."
    return [*((short, POLICIES.get(name, own)) for name, short in named), *TERMS.items()]
