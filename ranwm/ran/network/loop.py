"""A controller and its rule in closed loop with any network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ransim_fast import InputError, Scenario
from ransim_fast.errors import unknown, whole_number
from ransim_fast.fields import COMMAND_STAGES
from ransim_fast.scenario import TICKS_PER_S, WARMUP_S
from ransim_fast.simulator import MAX_SEED
from ranwm.ran.controllers import load_controller
from ranwm.ran.network.audit import Audit, Verdict
from ranwm.ran.network.deciding import Decider, Forecasts
from ranwm.ran.network.kpis import MAX_PROBLEMS, KpiReader, checked_period_s
from ranwm.ran.network.readings import any_of
from ranwm.ran.network.rounding import WholeUnits, whole_prbs
from ranwm.ran.network.running_rule import RunningRule
from ranwm.ran.network.safeguard import Safeguard
from ranwm.ran.network.timeline import US_PER_S, DelayLine, Window
from ranwm.ran.scenarios import require_power_to_matter

TICK_US = US_PER_S // TICKS_PER_S
UNDECIDED = "The controller waits for the reports of its first period."
DISCREDITED = "A cell's report cannot be right, so its measurements are not used."


class Loop:
    """KPI reports in, commands out. No report, however bad, makes `step` raise.

    Args:
        controller: A shipped name, a stored folder, or your own controller or model.
        scenario: Describes the network: its cells, slices, quotas, period and delay.
        prbs: Also give each share as whole PRBs out of this many.
        prb_group: How many PRBs the stack allots at a time. If unset, LTE's number on its carriers.
        percent: Also give each share in whole percents.
        forecast: Fields whose forecast each answer carries.
        seed: Of the controller's random choices.
        warmup: Begin as a simulated episode does, with 5 s under a fixed split.
    """

    def __init__(
        self,
        controller: object,
        scenario: Scenario | str,
        *,
        prbs: int | None = None,
        prb_group: int | None = None,
        percent: bool = False,
        forecast: Sequence[str] = (),
        seed: int = 0,
        warmup: bool = False,
    ) -> None:
        self.scenario = scenario = Scenario.load(scenario)
        require_power_to_matter(scenario)
        if prbs is None and prb_group is not None:
            raise InputError("prb_group needs prbs, the carrier's number of PRBs")
        self._units = {} if prbs is None else {"prbs": whole_prbs(scenario, prbs, prb_group)}
        if percent:
            self._units["percent"] = WholeUnits(scenario, 100, "percent")
        self._forecast_fields = self._targets(forecast)
        self._forecast: Forecasts | None = None
        seed = whole_number("seed", seed, 0, MAX_SEED)
        self._decider = Decider(load_controller(controller), scenario, seed)
        self.rule = self._decider.rule
        if warmup:
            self._decider.use_default_theta()
        self._reader = KpiReader(scenario)
        self._running = RunningRule(self.rule, self._reader, self.theta)
        self._command = self._running.warmup_command
        self._audit, self._safeguard = Audit(self._reader), Safeguard(scenario, self._command)
        self._line = DelayLine(self._command, round(scenario.control.delay_s * US_PER_S))
        self._command_columns = _command_columns(scenario)

        self._this_tick, self._this_period = (Window(self._reader.is_stock) for _ in range(2))
        self._period_us = scenario.period_ticks * TICK_US
        totals = self._reader.is_total[: scenario.layout.width]
        self._per_period = np.where(totals, scenario.control.period_s, 1)
        self._has_decided = False
        self._now_us, self._warmup_us = 0, warmup * WARMUP_S * US_PER_S
        # Whole periods lead up to the warm-up's end, and what is left over before them is unseen.
        self._unseen_us = self._warmup_us % self._period_us
        self._due_us = self._unseen_us + self._period_us

    @property
    def time_s(self) -> float:
        """The time that the reports so far have covered."""
        return self._now_us / US_PER_S

    @property
    def theta(self) -> np.ndarray:
        """(cells, parameters): what the rule now runs under."""
        return self._decider.theta.copy()

    @property
    def handed_over(self) -> np.ndarray:
        """(cells,): where θ is the rule's tuning, and not the controller's choice."""
        return self._decider.handed_over.copy()

    @property
    def handed_over_because(self) -> list[str]:
        """Sentences that say why; none while the controller decides in every cell."""
        is_waiting = not self._has_decided and self._decider.handed_over.any()
        return self._decider.handed_over_because + [UNDECIDED] * bool(is_waiting)

    @property
    def observation(self) -> np.ndarray | None:
        """(fields,): the latest whole period as the controller saw it, with NaN if unobserved."""
        history = self._decider.history
        return None if history is None else history.observations[0, -1].copy()

    @property
    def command(self) -> dict[str, Any]:
        """The latest answer; before any report, a split by the slices' nominal traffic."""
        *shares, offload, power_db = self._command.T.tolist()
        names = self.scenario.slices
        answer: dict[str, Any] = {
            "share": dict(zip(names, shares, strict=True)),
            "power_db": power_db,
            "offload": offload,
            "handed_over": self._decider.handed_over.tolist(),
        }
        if any(answer["handed_over"]):
            answer["handed_over_because"] = self.handed_over_because
        for key, units in self._units.items():
            whole = units.of(self._command[:, : len(names)])
            answer[key] = dict(zip(names, whole.T.tolist(), strict=True))
        if self._forecast_fields:
            answer["forecast"] = self._forecast
        return answer

    def step(self, kpis: Mapping[str, Any] | None, period_s: float | None = None) -> dict[str, Any]:
        """The commands to issue after a report that covers `period_s`, the scenario's if unset.

        `kpis` has a value for each cell under each field's name. The answer's `error`, if it has
        one, says what was left out of the report, or what failed.
        """
        problems: list[str] = []
        try:
            given_s = self.scenario.control.period_s if period_s is None else period_s
            length_s = checked_period_s(given_s)
        except InputError as error:
            return self.command | {"error": str(error)}
        length_us = round(length_s * US_PER_S)
        row, absurd = self._reader.read(kpis, length_s, problems)
        self._add_commands(row, length_us)
        verdict = self._audit.check(row, length_s, absurd, problems)
        self._now_us += length_us
        has_decided = self._control(row, length_us, problems)
        if any_of(verdict.discredited):
            self._decider.hand_over(verdict.discredited, DISCREDITED)
        if has_decided and self._forecast_fields:
            self._update_forecast(problems)
        self._run_rule(row, length_us, verdict, problems)
        return self.command | {"error": _joined(problems)} if problems else self.command

    def forecast(self, fields: Sequence[str] | None = None) -> Forecasts | None:
        """By field, the means [step][cell] that the model expects under its latest plan.

        It is None without a model or a plan. A cell that was handed over has None for its values.
        """
        every = [field.name for field in self.scenario.layout.targets]
        return self._decider.forecast(every if fields is None else self._targets(fields))

    def _add_commands(self, row: np.ndarray, length_us: int) -> None:
        """A network that reports what it applied is believed. Otherwise they are our own."""
        in_effect = self._line.mean_in_effect(self._now_us, self._now_us + length_us)
        own, reported = np.array([in_effect, self._command]), row[self._command_columns]
        row[self._command_columns] = np.where(reported == reported, reported, own)

    def _control(self, row: np.ndarray, length_us: int, problems: list[str]) -> bool:
        """Whether it decided. A period closes with the report that ends nearest to its end."""
        if self._now_us <= self._unseen_us:
            return False
        self._this_period.add(row, length_us)
        reach_us = self._now_us + (min(length_us, self._period_us) - 1) // 2
        periods = (reach_us - self._due_us) // self._period_us + 1
        if periods < 1:
            return False
        self._due_us += periods * self._period_us
        merged = self._this_period.close()[: len(self._per_period)] * self._per_period
        self._decider.observe(merged.astype(np.float32), periods)
        if self._due_us - self._period_us < self._warmup_us:
            return False
        self._decider.decide(problems)
        self._has_decided = True
        return True

    def _update_forecast(self, problems: list[str]) -> None:
        try:
            self._forecast = self._decider.forecast(self._forecast_fields)
        except Exception as error:  # a user's model need not forecast every field
            self._forecast = None
            problems.append(f"the forecast failed: {error!r}")

    def _run_rule(
        self, row: np.ndarray, length_us: int, verdict: Verdict, problems: list[str]
    ) -> None:
        self._running.forget(verdict.misleading)
        self._this_tick.add(row, length_us)
        reach_us = self._now_us + (min(length_us, TICK_US) - 1) // 2
        if (ticks := reach_us // TICK_US - self._running.tick) > 0:
            merged = self._this_tick.close()
            command = self._running.advance(self._decider.theta, merged, ticks, problems)
            if reach_us >= self._warmup_us:
                self._command = self._safeguard.held(command, verdict)
                self._line.issue(self._now_us, self._command)

    def _targets(self, fields: Sequence[str]) -> list[str]:
        known = [field.name for field in self.scenario.layout.targets]
        named = [fields] if isinstance(fields, str) else list(fields)
        for name in named:
            if name not in known:
                raise unknown("field to forecast", name, known)
        return named


def _command_columns(scenario: Scenario) -> np.ndarray:
    """(in effect or issued, cells, slices + 2)."""
    layout = scenario.layout
    columns = layout.view(np.arange(layout.width))
    by_stage = [[columns[n] for n in columns if n.startswith(f"{s}.")] for s in COMMAND_STAGES]
    return np.array(by_stage).swapaxes(1, 2)


def _joined(problems: list[str]) -> str:
    more = len(problems) - MAX_PROBLEMS
    return "; ".join(problems[:MAX_PROBLEMS]) + (f"; and {more} more" if more > 0 else "")
