"""Which scenarios, or which trace, a command or an environment asks for."""

import os
from collections.abc import Sequence

from ransim_fast.adhoc import AdHocScenario
from ransim_fast.adhoc.scenario import presets
from ransim_fast.adhoc.traces import Trace
from ransim_fast.errors import InputError, require_distinct

Source = AdHocScenario | str | os.PathLike[str]


def select_scenarios(
    sources: Sequence[Source] | Source,
    trace: str | os.PathLike[str] | None = None,
    nodes: int | None = None,
    range_m: float | None = None,
    duration_s: int | None = None,
    trace_units: str | None = None,
) -> tuple[list[AdHocScenario], Trace | None]:
    listed = [sources] if isinstance(sources, str | os.PathLike | AdHocScenario) else sources
    named = [each for source in listed for each in (presets() if source == "all" else [source])]
    scenarios = [AdHocScenario.load(source) for source in named]
    if not scenarios:
        raise InputError("name at least one scenario")
    require_distinct("scenario", [scenario.name for scenario in scenarios])
    changes = {"range_m": range_m, "rounds": duration_s}
    scenarios = [s.replace({k: v for k, v in changes.items() if v is not None}) for s in scenarios]
    if trace is None:
        if trace_units:
            raise InputError("trace_units needs a trace")
        return [s if nodes is None else s.with_nodes(nodes) for s in scenarios], None
    if len(scenarios) > 1 or nodes is not None:
        raise InputError(
            "a trace has its own nodes, and takes range and batteries from one scenario"
        )
    loaded = Trace.load(trace, duration_s, trace_units, scenarios[0].range_m)
    return [loaded.fitted(scenarios[0])], loaded
