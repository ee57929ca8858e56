"""Writes reference/keys.md from the field table, the rules and the scenario structs."""

import re
from pathlib import Path

import msgspec

from ransim_fast import Rule, Scenario
from ransim_fast.adhoc import AdHocScenario
from ransim_fast.adhoc.scenario import presets
from ransim_fast.fields import CLOUD_FIELDS, Layout
from ransim_fast.rules import RULES

info = msgspec.inspect


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def keys(kind, key="", default="", meaning=""):
    if isinstance(kind, info.Metadata):
        yield from keys(kind.type, key, default, kind.extra_json_schema["description"])
    elif isinstance(kind, info.UnionType):
        yield from keys(
            next(t for t in kind.types if not isinstance(t, info.VarTupleType)),
            key,
            default,
            meaning,
        )
    elif isinstance(kind, info.DictType):
        yield from keys(kind.value_type, f"{key}.NAME")
    elif isinstance(kind, info.VarTupleType):
        yield from keys(kind.item_type, f"[[{key}]]")
    elif isinstance(kind, info.StructType):
        for field in kind.fields:
            own = (
                "required"
                if field.required
                else "unset"
                if field.default in (None, msgspec.NODEFAULT, msgspec.UNSET)
                else field.default
            )
            yield from keys(field.type, f"{key}.{field.encode_name}".lstrip("."), own)
    else:
        values = {info.BoolType: "true, false", info.StrType: "text"}.get(type(kind))
        if isinstance(kind, info.LiteralType):
            # msgspec sorts them, but a reader pairs them with the order in their meaning.
            words = re.findall(r"[\w-]+", meaning)
            is_explained = set(kind.values) <= set(words)
            values = ", ".join(sorted(kind.values, key=words.index if is_explained else None))
        shown = f"{default:g}" if isinstance(default, float) else str(default).lower()
        yield f"`{key}`", values or f"{kind.ge:g} to {kind.le:g}", shown, meaning


def reference():
    nominal, header = Scenario.load("nominal"), ("Key", "Values", "Default", "Meaning")
    fields = [*Layout(("SLICE",), 1, ("SLICE",)).cell_fields, *CLOUD_FIELDS]
    networks = [AdHocScenario.load(name) for name in presets()]
    parts = {
        "Observation fields": table(
            ("Field", "Unit", "Role", "Likelihood", "Group", "Meaning"),
            [
                (f"`{f.name}`", f.unit, f.role, f.likelihood or "", f.group, f.meaning)
                for f in fields
            ],
        ),
        "Rule parameters, on the default slices": table(
            ("Rule", "Parameter", "Box", "Default"),
            [
                (f"`{rule}`", f"`{p.name}`", f"{p.low:g} to {p.high:g}", f"{p.default:.2g}")
                for rule in RULES
                for p in Rule.named(rule, nominal).parameters
            ],
        ),
        "RAN scenario keys": table(header, keys(info.type_info(Scenario))),
        "Ad hoc scenario keys": table(header, keys(info.type_info(AdHocScenario))),
        "Ad hoc presets": table(
            ("Name", "Nodes", "Area, m", "Range, m", "Mobility", "Speed, m/s", "Battery, J"),
            [
                (
                    f"`{s.name}`",
                    s.nodes,
                    " × ".join(f"{m:g}" for m in msgspec.structs.astuple(s.area) if m),
                    f"{s.range_m:g}",
                    s.mobility.model,
                    f"{s.mobility.min_speed_m_per_s:g}-{s.mobility.max_speed_m_per_s:g}"
                    * (s.mobility.model != "static"),
                    f"{s.energy.battery_j:g}"
                    + f" ± {s.energy.battery_spread:.0%}" * bool(s.energy.battery_spread),
                )
                for s in networks
            ],
        ),
    }
    opening = "# Reference\n\n`make docs` writes this page from the code.\n"
    return opening + "".join(f"\n## {title}\n\n{body}" for title, body in parts.items())


if __name__ == "__main__":
    (Path(__file__).parent / "reference/keys.md").write_text(reference())
