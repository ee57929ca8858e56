"""One HTML file that works offline: the data, Plotly and our scripts, all inline."""

import html
import json
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, Literal

from ranwm.reporting.figures import BAND_OPACITY, CLOUD_OPACITY, COLOURS

SUFFIXES = (".html", ".htm")
SCRIPTS = {
    "player": ("page.js", "plots.js", "pen.js", "charts.js", "player.js"),
    "report": ("page.js", "plots.js", "report.js"),
}


def page_of(
    kind: Literal["player", "report"], title: str, data: dict[str, Any], *scripts: Traversable
) -> bytes:
    """`scripts` run before the page's own."""
    web = files("ranwm.reporting") / "web"
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    sources = (plotly, *scripts, *(web / name for name in SCRIPTS[kind]))
    look = {
        "colours": {name: shades._asdict() for name, shades in COLOURS.items()},
        "band_opacity": BAND_OPACITY,
        "cloud_opacity": CLOUD_OPACITY,
    }
    # Without a literal "<", no user's text can end the script element.
    payload = json.dumps(data | look, separators=(",", ":"), allow_nan=False)
    payload = payload.replace("<", "\\u003c")
    named = "".join(f"--{name}:light-dark({c.light},{c.dark});" for name, c in COLOURS.items())
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="darkreader-lock">
<link rel="icon" href="data:,">
<title>{html.escape(title)}</title>
<style>
:root {{{named}}}
{(web / "page.css").read_text()}</style>
</head>
<body class="{kind}">
<h1>{html.escape(title)}</h1>
{(web / f"{kind}.html").read_text()}
<script type="application/json" id="data">{payload}</script>
{"".join(f"<script>{source.read_text()}</script>" for source in sources)}
</body>
</html>
""".encode()
