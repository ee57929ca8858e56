"""Writes one HTML file that works offline: the data, Plotly and our scripts, all inline."""

import html
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from ranwm import storage

# Okabe and Ito's palette, which stays distinct under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
SCRIPTS = {"player": ("plots.js", "maps.js", "player.js"), "report": ("plots.js", "report.js")}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def rounded(values: Any, digits: int = 3) -> list[Any]:
    """Nested lists that are short as JSON."""
    array = np.round(np.asarray(values, float), digits)
    return (array.astype(int) if (array % 1 == 0).all() else array).tolist()


def series_of(
    name: str, colour_index: int, values: Any, digits: int, dotted: bool = False
) -> dict[str, Any]:
    """One line of a player's chart."""
    return {
        "name": name,
        "colour": colour(colour_index),
        "values": rounded(values, digits),
        "dotted": dotted,
    }


def write_page(path: Path, kind: str, title: str, data: dict[str, Any]) -> None:
    own = files("ranwm.reporting") / "web"
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    scripts = [
        source.read_text("utf-8") for source in (plotly, *(own / name for name in SCRIPTS[kind]))
    ]
    # Without a literal "<", no user's text can end the script element.
    payload = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{html.escape(title)}</title>
<style>{(own / "page.css").read_text("utf-8")}</style>
</head>
<body class="{kind}">
<h1>{html.escape(title)}</h1>
{(own / f"{kind}.html").read_text("utf-8")}
<script type="application/json" id="data">{payload}</script>
{"".join(f"<script>{script}</script>" for script in scripts)}
</body>
</html>
"""
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.atomic(path) as file:
        file.write(page.encode())
