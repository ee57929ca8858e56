"""Controllers and policies as keys and tables name them: short, and marked with their warnings."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

MARKED_HANDOVER = 0.01  # a smaller share of decisions hardly changes a result


def marks_of(row: Mapping[str, Any]) -> dict[str, str]:
    """What a reader must know beside the figures in a row of results, by its symbol."""
    marks = {}
    if row.get("untuned"):
        marks["*"] = "not tuned for this scenario"
    if row.get("seen_seeds"):
        marks["†"] = "trained or tuned on some of these seeds"
    if row.get("handed_over", 0) >= MARKED_HANDOVER:
        because = " ".join(row.get("handed_over_because", ())).removesuffix(".")
        share = f"left {row['handed_over']:.0%} of its decisions to its rule"
        marks["‡"] = f"{share}. {because}" if because else share
    if missed := row.get("missed_targets"):
        marks["§"] = f"missed the target{'s' * (len(missed) > 1)} of {', '.join(missed)}"
    if shown := row.get("shown"):
        marks["¶"] = f"was shown {shown}"
    return marks


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Of a folder or file, only as many last parts as tell it from the others."""
    parts = {name: Path(name).parts if _is_path(name) else (name,) for name in names}

    def shortest(name: str) -> str:
        own, others = parts[name], [other for key, other in parts.items() if key != name]
        for count in range(1, len(own) + 1):
            if all(other[-count:] != own[-count:] for other in others):
                return str(Path(*own[-count:])) if len(own) > 1 else own[0]
        return name

    return {name: shortest(name) for name in parts}


def marked(name: str, *rows: Mapping[str, Any]) -> str:
    """The name, with a symbol for each warning that holds in any of the rows."""
    symbols = sorted({*marks_of(row) for row in rows})
    return f"{name} {''.join(symbols)}" if symbols else name


def labels(rows: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    return {name: marked(short, rows[name]) for name, short in short_names(rows).items()}


def footnotes(rows: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """A line for each symbol that `labels` uses."""
    names = defaultdict(list)
    for name, short in short_names(rows).items():
        for mark in marks_of(rows[name]).items():
            names[mark].append(short)
    return [
        f"{symbol} {', '.join(own)}: {words}." for (symbol, words), own in sorted(names.items())
    ]


def _is_path(name: str) -> bool:
    """A name given from Python, such as "w/o search", may only look like one."""
    return os.sep in name and any(map(os.path.exists, (name, name.rpartition(":")[0])))
