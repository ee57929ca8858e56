"""Writes the pages of reference/ that come from the code: keys, fields, options and Python."""

import dataclasses
import inspect
import keyword
import pkgutil
import re
from annotationlib import Format
from pathlib import Path
from typing import is_protocol

import docstring_parser
import msgspec

from ransim_fast import Rule, Scenario
from ransim_fast.adhoc import AdHocScenario
from ransim_fast.adhoc.scenario import presets
from ransim_fast.fields import CLOUD_FIELDS, Layout
from ransim_fast.rules import RULES
from ranwm.cli import GROUPS, VERBS
from ranwm.cli.flags import default_note

info = msgspec.inspect
FIELD_WITH_COMMENT = re.compile(r"^    (\w+): .*?  # (.*)", re.MULTILINE)

# The Python interface: by module, each public name and the members of it that users may rely on.
PUBLIC = {
    "ranwm": {
        "load_controller": "",
        "run_episodes": "",
        "Planner": "what_if",
        "Search": "",
        "Fixed": "theta_for",
        "Oracle": "",
        "Loop": "step forecast command theta observation handed_over handed_over_because time_s",
        "load_dataset": "",
    },
    "ranwm.ran.episodes": {"Episodes": "episode_costs field"},
    "ranwm.ran.control.controller": {
        "Controller": "start act handed_over handed_over_because world_model"
    },
    "ranwm.ran.control.world_model": {
        "WorldModel": "encode forecast familiarity",
        "Forecast": "mean",
        "Distributions": "sample log_likelihood",
    },
    "ranwm.sb3": {"VecEnv": ""},
    "ransim_fast": {
        "Scenario": "load replace layout field_names history_s",
        "Simulator": "step run history fork rollout branch redrawn closing_cost overdue_counts "
        "overdue_jobs totals last_tick users",
        "History": "",
        "Rule": "named names default to_unit from_unit",
        "user_rule": "",
        "Parameter": "",
        "InputError": "",
    },
    "ransim_fast.fields": {"Layout": "view split steerable_columns"},
    "ransim_fast.cost": {"stage_cost": "", "terminal_charge": "", "price_row": ""},
    "ransim_fast.envs.cells": {"CellsEnv": ""},
    "ransim_fast.adhoc": {
        "AdHocScenario": "load replace",
        "AdHocSimulator": "step metrics fork",
        "Network": "",
        "Links": "",
    },
    "ransim_fast.adhoc.beacons": {"Distributed": "begin decide"},
    "ranwm.adhoc.policies": {"load_policy": "", "with_connectivity": "", "run_policy": ""},
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def keys(kind, key="", default="", meaning=""):
    if isinstance(kind, info.Metadata):
        yield from keys(kind.type, key, default, kind.extra_json_schema["description"])
    elif isinstance(kind, info.UnionType) and info.BoolType() in kind.types:
        words = [word for t in kind.types for word in getattr(t, "values", ())]
        yield f"`{key}`", ", ".join(["true", "false", *words]), str(default).lower(), meaning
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


def keys_page():
    header = ("Key", "Values", "Default", "Meaning")
    networks = [AdHocScenario.load(name) for name in presets()]
    return {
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


def fields_page():
    nominal = Scenario.load("nominal")
    fields = [*Layout(("SLICE",), 1, ("SLICE",)).cell_fields, *CLOUD_FIELDS]
    return {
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
    }


def options_page():
    commands = [[verb] for verb in VERBS if verb not in GROUPS]
    commands += [[group, verb] for group, verbs in GROUPS.items() for verb in verbs]
    parts = {}
    for words in commands:
        name = words[-1] + "_" * keyword.iskeyword(words[-1])
        function = pkgutil.resolve_name(".".join(["ranwm", *words[:-1], name]) + f":{name}")
        text, meanings = described(function)
        options = "".join(
            f"\n- `{flag(p)}`{default_note(p)}: {meanings[p.name]}"
            for p in inspect.signature(function).parameters.values()
        )
        parts[f"`{' '.join(words)}`"] = f"{text}\n{options}\n"
    return parts


def flag(parameter):
    is_positional = parameter.kind is parameter.POSITIONAL_ONLY
    return parameter.name.upper() if is_positional else f"--{parameter.name.replace('_', '-')}"


def described(thing):
    """Its docstring's text, and the meaning of each argument or attribute."""
    parsed = docstring_parser.google.parse(inspect.getdoc(thing))
    if not parsed.description:
        raise ValueError(f"{thing} is in the reference, and so needs a docstring")
    meanings = {each.arg_name: " ".join(each.description.split()) for each in parsed.params}
    if dataclasses.is_dataclass(thing) or hasattr(thing, "_fields"):
        meanings |= dict(FIELD_WITH_COMMENT.findall(inspect.getsource(thing)))
    return parsed.description.strip(), meanings


def call(name, thing):
    """As a user writes it: with no `self`, and with no brackets where it is not called."""
    is_made_elsewhere = inspect.isclass(thing) and (
        inspect.isabstract(thing)
        or issubclass(thing, msgspec.Struct | Exception)
        or is_protocol(thing)
    )
    if is_made_elsewhere or not callable(thing):
        return name
    shown = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(thing, annotation_format=Format.STRING).parameters.values()
        if p.name != "self"
    ]
    return name + re.sub(r"=(\w+)\(.*?\)", r"=\1()", str(inspect.Signature(shown)))


def python_page():
    parts = {}
    for module, names in PUBLIC.items():
        blocks = []
        for name, members in names.items():
            thing = pkgutil.resolve_name(f"{module}:{name}")
            blocks += [f"### `{name}`", entry(name, thing)]
            blocks += [entry(f"{name}.{own}", getattr(thing, own)) for own in members.split()]
        parts[f"`{module}`"] = "\n\n".join(blocks) + "\n"
    return parts


def entry(name, thing):
    text, meanings = described(thing)
    heading = (
        "" if (written := call(name, thing)) == name and "." not in name else f"**`{written}`**\\\n"
    )
    listed = "".join(f"\n- `{argument}`: {meaning}" for argument, meaning in meanings.items())
    return heading + text + "\n" * bool(listed) + listed


PAGES = {
    "keys": ("Scenario keys", "[Scenario files](scenarios.md) says how to use them.", keys_page),
    "fields": (
        "Fields and rule parameters",
        "A field has a value for each cell at each step, and `cloud.*` one in all. Models forecast "
        "the *targets*, and are given the *conditions*.",
        fields_page,
    ),
    "options": (
        "Verbs and their options",
        "Every verb also takes `--json`. [Commands](commands.md) describes the results.",
        options_page,
    ),
    "python": (
        "The Python interface",
        "In shapes, B counts episodes, T steps, K plans and P the parameters in θ. Each "
        "[verb](options.md) is a function too, such as `ranwm.evaluate.evaluate`, which takes its "
        "options as arguments and returns its result as a dictionary.",
        python_page,
    ),
}


def page(name):
    title, opening, parts = PAGES[name]
    sections = "".join(f"\n## {heading}\n\n{body}" for heading, body in parts().items())
    return f"# {title}\n\n{opening} `make docs` writes this page from the code.\n{sections}"


if __name__ == "__main__":
    for name in PAGES:
        (Path(__file__).parent / "reference" / f"{name}.md").write_text(page(name))
