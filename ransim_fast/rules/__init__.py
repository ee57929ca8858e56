"""The rules' parameters θ: their names, boxes and defaults. The rules run in the engine."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
lazy import cloudpickle

from ransim_fast._core.engine import RULE_ADDRESSES, RuleFault
from ransim_fast.errors import RULE_RAISED, InputError, require_distinct, unknown, whole_number
from ransim_fast.inputs.references import is_reference, load_object
from ransim_fast.scenario import Scenario
from ransim_fast.scenario.sections import Kind, Slice
lazy from ransim_fast.rules.compiler import compiled_address

RULES = tuple(RULE_ADDRESSES)
KINDS = get_args(Kind)
FRAMES, TALK, COMPUTE, POISSON, FULL_BUFFER = range(len(KINDS))  # as in a rule's `setting.kind`
LOOSE_DEADLINE_S = 0.1  # past this, a slice can wait for its turn
MAX_PARAMETERS = 256


class Parameter(NamedTuple):
    """One value in a rule's θ: its name, its box and its default."""

    name: str
    low: float
    high: float
    default: float
    relative: bool = False  # only its differences from the other relative ones matter


Box = Sequence[Parameter] | Callable[[Scenario], Sequence[Parameter]]


class UserRule(str):
    """A user's function and its box. It is its own name, so it goes wherever a rule's name does."""

    function: Callable[..., Any]
    box: Box

    def __new__(cls, name: str, function: Callable[..., Any], box: Box) -> UserRule:
        rule = super().__new__(cls, name)
        rule.function, rule.box = getattr(function, "py_func", function), box
        return rule

    def __reduce__(self) -> tuple[Any, ...]:
        """The function goes as code, since its name in its module now stands for this rule."""
        return _unpickled_rule, (cloudpickle.dumps((str(self), self.function, self.box)),)

    def __deepcopy__(self, memo: object) -> UserRule:
        return self  # a copy of the function would be compiled again

    def parameters(self, scenario: Scenario) -> list[Parameter]:
        listed = [Parameter(*p) for p in (self.box(scenario) if callable(self.box) else self.box)]
        whole_number(f"the number of parameters of {self}", len(listed), 1, MAX_PARAMETERS)
        require_distinct("parameter", [parameter.name for parameter in listed])
        for name, low, high, default, _ in listed:
            if not (-1e30 < low <= default <= high < 1e30 and np.float32(low) < np.float32(high)):
                raise InputError(
                    f"{self}: parameter {name} needs low < high with its default between, "
                    f"not low {low}, high {high} and default {default}"
                )
        return listed


def _unpickled_rule(packed: bytes) -> UserRule:
    return UserRule(*pickle.loads(packed))


def user_rule(box: Box) -> Callable[[Callable[..., Any]], UserRule]:
    """Makes `function(theta, setting, measured, memory, share) -> (offload, power_db)` a rule.

    `box` lists the parameters in θ, or is a function that lists them for a scenario.
    """
    if hasattr(box, "__code__") and box.__code__.co_argcount > 1:
        raise InputError("write @user_rule([Parameter(name, low, high, default), ...])")
    return lambda function: UserRule(
        f"{function.__module__}:{function.__qualname__}", function, box
    )


def resolved(name: str) -> str:
    """A built-in rule's name as it is, or the user's rule that `module:object` refers to."""
    if isinstance(name, UserRule) or (isinstance(name, str) and name in RULES):
        return name
    if not is_reference(name):
        raise InputError(f"{unknown('rule', name, RULES)} (your own is written module:object)")
    found = load_object(name)
    if not isinstance(found, UserRule):
        raise InputError(f"{name} is not a rule; decorate it with @user_rule([...])")
    return UserRule(name, found.function, found.box)


@dataclass(frozen=True)
class Rule:
    """A 100 ms rule, laid out for one scenario's slices."""

    name: str
    parameters: tuple[Parameter, ...]

    @classmethod
    def named(cls, name: str, scenario: Scenario) -> Rule:
        """A built-in rule by name, or your own as `module:object`."""
        name = resolved(name)
        own = name.parameters(scenario) if isinstance(name, UserRule) else None
        return cls(name, tuple(own or _parameters(name, scenario)))

    @cached_property
    def address(self) -> int:
        """Of the C function. A user's rule is compiled the first time that it is asked for."""
        if not isinstance(self.name, UserRule):
            return RULE_ADDRESSES[self.name]
        return compiled_address(self.name, self.name.function, self.size)

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "parameters": self.parameters}  # an address means nothing abroad

    def failure(self, fault: RuleFault) -> InputError:
        raised = "raised an exception, as an index out of range does"
        cause = raised if fault.args[0] & RULE_RAISED else "gave a command that is NaN or infinite"
        return InputError(f"the rule {self.name} {cause}")

    @property
    def names(self) -> list[str]:
        """Of its parameters, in the order of θ."""
        return [parameter.name for parameter in self.parameters]

    @property
    def size(self) -> int:
        return len(self.parameters)

    @cached_property
    def low(self) -> np.ndarray:
        return np.array([parameter.low for parameter in self.parameters], np.float32)

    @cached_property
    def high(self) -> np.ndarray:
        return np.array([parameter.high for parameter in self.parameters], np.float32)

    @property
    def default(self) -> np.ndarray:
        """(P,): its θ before any tuning."""
        return np.array([parameter.default for parameter in self.parameters], np.float32)

    def to_unit(self, theta: np.ndarray) -> np.ndarray:
        """θ with each parameter's box mapped to [0, 1]."""
        return (theta - self.low) / (self.high - self.low)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """Points of the unit box as θ; points outside it land on its edge."""
        theta = (self.low + unit * (self.high - self.low)).astype(np.float32)
        return theta.clip(self.low, self.high)

    def centred(self, theta: np.ndarray) -> np.ndarray:
        """The θ with the same effect whose relative parameters lie furthest from their edges."""
        relative = np.array([parameter.relative for parameter in self.parameters])
        if not relative.any():
            return theta
        return theta - relative * (theta[relative].min() + theta[relative].max()) / 2

    def checked(self, theta: ArrayLike, what: str = "theta") -> np.ndarray:
        """`theta` as float32, or an error naming the first value outside the box."""
        try:
            values = np.asarray(theta)
        except ValueError:
            raise InputError(f"{what} must be a rectangular array of numbers") from None
        if values.dtype.kind not in "fiu":
            raise InputError(f"{what} must hold real numbers, not {values.dtype}")
        if values.shape[-1:] != (self.size,):
            raise InputError(
                f"{what} has shape {values.shape}, but the {self.name} rule takes "
                f"{self.size} values: {', '.join(self.names)}"
            )
        values = values.astype(np.float32, copy=False)
        inside = (values >= self.low) & (values <= self.high)
        if not inside.all():
            where = tuple(np.argwhere(~inside)[0].tolist())
            name, low, high, *_ = self.parameters[where[-1]]
            value = "NaN" if np.isnan(values[where]) else f"{values[where]:g}"
            raise InputError(
                f"{what}{list(where)} ({name}) is {value}, outside its box [{low:g}, {high:g}]"
            )
        return values


def _parameters(rule: str, scenario: Scenario) -> list[Parameter]:
    offload_and_floor = [Parameter("offload_bias", -4, 4, 0), Parameter("floor_db", -10, 0, -3)]
    if rule == "queue":
        return [
            *(Parameter(f"{name}_weight", -8, 8, 0, relative=True) for name in scenario.slices),
            Parameter("headroom", 0, 6, 1.5),
            *offload_and_floor,
            Parameter("knee", 0.05, 1, 0.5),
        ]
    if rule == "lookahead":
        return [
            Parameter("margin", 0, 3, 0.8),
            Parameter("reserve", 0, 1, 0.4),
            Parameter("talk_share", 0, 0.25, 0.03),
            Parameter("compute_floor", 0, 1, 0.05),
            *offload_and_floor,
            Parameter("knee", 0.05, 2, 0.5),
        ]
    if rule == "needs":
        return [
            *(part for name, item in scenario.slices.items() for part in _need(name, item)),
            Parameter("offload_bias", -4, 4, -1),
            Parameter("floor_db", -10, 0, -4),
            Parameter("ramp", 0, 1, 0.365),
        ]
    shares = warmup_shares(scenario)
    return [
        *(Parameter(f"{name}_share", 0, 1, share) for name, share in shares.items()),
        Parameter("offload", 0, 1, 0.5),
        Parameter("power_db", -10, 0, 0),
    ]


def _need(name: str, item: Slice) -> list[Parameter]:
    """By default, slices that can wait take the balance, and the others hold a reserve."""
    is_loose = item.kind != "talk" and item.deadline_s > LOOSE_DEADLINE_S
    can_wait = is_loose or item.kind == "compute"
    reserve = 0.1 if can_wait else 0.5 if item.kind == "frames" else 0.15
    return [
        Parameter(f"{name}_margin", 0, 3, 1.1),
        Parameter(f"{name}_reserve", 0, 1, reserve),
        Parameter(f"{name}_backlog", 0, 1, 0.1),
        Parameter(f"{name}_elasticity", 0.1, 1, 0.9 if can_wait else 0.3),
    ]


def warmup_shares(scenario: Scenario) -> dict[str, float]:
    """The warm-up heuristic's split: by the square root of each slice's nominal bit rate."""
    roots = {name: item.nominal_mbit_per_s**0.5 for name, item in scenario.slices.items()}
    return {name: root / sum(roots.values()) for name, root in roots.items()}
