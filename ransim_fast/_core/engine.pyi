from typing import Any

import numpy as np

BOUNDS_CHECKED: bool
SIZES: dict[str, int]
RULE_ADDRESSES: dict[str, int]

class RuleFault(Exception): ...

def rule_records() -> list[np.dtype[np.void]]: ...
def count_latencies(
    records: np.ndarray, shortest_s: float, bins_per_doubling: float, counts: np.ndarray
) -> None: ...

class Engine:
    state_bytes: int
    branch_bytes: int
    def __init__(
        self,
        config: dict[str, Any],
        bursts: list[tuple[int, int, int, int, int, bool]],
        traces: list[Any],
        terrain: dict[str, Any] | None,
    ) -> None: ...
    def reset(self, states: np.ndarray, seeds: np.ndarray) -> None: ...
    def run(
        self,
        states: np.ndarray,
        rule: int,
        theta: np.ndarray,
        ticks: int,
        observations: np.ndarray,
        records: np.ndarray | None = None,
    ) -> int: ...
    def redraw(self, states: np.ndarray, seed: int, future: int) -> None: ...
    def branch(
        self,
        states: np.ndarray,
        rule: int,
        plans: np.ndarray,
        step_ticks: int,
        seed: int,
        first_future: int,
        shared: np.ndarray,
        branched: np.ndarray,
    ) -> None: ...
    def waiting(
        self, states: np.ndarray, only_overdue: bool, records: np.ndarray | None = None
    ) -> np.ndarray: ...
    def totals(self, states: np.ndarray) -> np.ndarray: ...
    def warmup_commands(self, commands: np.ndarray) -> None: ...
    def command(
        self,
        rule: int,
        theta: np.ndarray,
        row: np.ndarray,
        announced: np.ndarray,
        ticks: int,
        memory: np.ndarray,
        commands: np.ndarray,
    ) -> int: ...
    def last_tick(
        self, state: np.ndarray
    ) -> tuple[list[tuple[float, float, int, int, int]], np.ndarray]: ...
    def users(self, state: np.ndarray) -> list[tuple[int, float, float, int, int, float]]: ...
    def survey(self, count: int) -> np.ndarray: ...
    def path_loss_db(self, cell: int, x_m: float, y_m: float) -> float: ...
