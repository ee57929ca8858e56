"""Our words for the RAN, as pages explain them to a reader who has not seen the docs."""

from ranwm.ran.control.controller import Controller
from ranwm.ran.control.fixed import Fixed
from ranwm.reporting.marks import short_names

TERMS = {
    "cost": "What controllers minimise, summed over an episode. Each slice adds its late or "
    "dropped jobs, as a share of its nominal traffic, times its weight. A full-buffer slice "
    "adds the share of its target rate that it misses. Transmit energy and use of the cloud GPU "
    "add theirs. Jobs still waiting past their deadline at the end count as late.",
    "gain": "The share of another controller's cost that is saved, on the same traffic.",
    "episode": "One simulated run of a scenario. Its seed fixes the users and traffic, whatever "
    "the controller does, so paired episodes differ only in the controller.",
    "job": "A frame, packet or request of a slice. It is on time if it ends within its deadline.",
    "rule, θ": "A rule turns queues and load into each slice's share of the band, the transmit "
    "power and the offload to the cloud. θ is its parameters, and is all that a controller sets.",
    "hand-over": "A planner leaves a cell to its rule where its model cannot be trusted, and says "
    "why beside its ‡. This is not a user's move between cells.",
    "world model": "A learned model that forecasts the network under any plan for θ.",
}
RULES = {
    "queue": "shares the band by arrivals and queue lengths",
    "lookahead": "reserves the band for recent and announced traffic",
    "needs": "gives each slice what its load and queue ask for",
    "direct": "takes θ as the commands themselves",
}


def description_of(controller: Controller) -> str:
    rule = str(controller.rule).rpartition("/")[-1]
    of_rule = f"the {rule} rule" + (f", which {RULES[rule]}" if rule in RULES else "")
    if isinstance(controller, Fixed):
        return f"A fixed θ{', tuned beforehand,' * bool(controller.tuned_on)} for {of_rule}."
    if not (search := controller.search):
        return f"A user's own controller. It sets θ of {of_rule}."
    model = controller.world_model.description if controller.world_model else "the true simulator"
    theta = "a θ for each cell" if search.per_cell else "one θ for all cells"
    how = f"tries {search.samples} × {search.iterations} plans on"
    how = how if search.iterations else "follows the proposal of"
    return f"A planner. At each step it {how} {model}, and sets {theta}. It steers {of_rule}."


def terms_with(descriptions: dict[str, str]) -> list[tuple[str, str]]:
    """What each controller is, and then what our words mean."""
    named = [(short, descriptions[name]) for name, short in short_names(descriptions).items()]
    return [*named, *TERMS.items()]
