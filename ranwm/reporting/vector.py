"""Figures as PDF or SVG, at the width of a paper's column. This needs no browser."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure as Sheet
from matplotlib.ticker import NullLocator
from matplotlib.transforms import Bbox, ScaledTranslation, Transform

from ranwm.reporting.figures import BAND_OPACITY, CLOUD_OPACITY, COLOURS, Axis, Figure, Series

COLUMN_IN = 3.5  # of a two-column paper
PLOT_IN = 1.7  # the height of the axes
EDGE_IN, BETWEEN_IN = 0.04, 0.25
TITLE_PT, TEXT_PT, NOTE_PT = 8.5, 7.5, 6.5
LETTER_EM, LINE_EM = 0.55, 1.3  # a letter's mean width, and a line's height
BOLD_WIDER = 1.15
MAX_KEY_COLUMNS = 4
KEY_EM = 4.5  # the sample before a name in the key, and the gap after it
MARKERS = {
    "circle": "o",
    "square": "s",
    "diamond": "D",
    "triangle-up": "^",
    "triangle-down": "v",
    "cross": "P",
    "x": "X",
}
# Matplotlib brings the first. The others, where installed, have the scripts that it lacks.
FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei")
STYLE: dict[Any, Any] = {
    "font.size": TEXT_PT,
    "text.parse_math": False,  # users' names stay text
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "ranwm",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": COLOURS["grid"].light,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.3,
    "legend.borderaxespad": 0,
}


def drawn(figures: Sequence[Figure], kind: str) -> bytes:
    """A PDF has a page for each figure. An SVG has them one under another."""
    installed = font_manager.get_font_names()
    fonts = {"font.family": [*(font for font in FONTS if font in installed), "sans-serif"]}
    file = io.BytesIO()
    with matplotlib.style.context(["default", STYLE | fonts]):
        if kind == "svg":
            _sheet(figures).savefig(file, format="svg", metadata={"Date": None})
        else:
            with PdfPages(file, metadata={"CreationDate": None}) as pages:
                for figure in figures:
                    pages.savefig(_sheet([figure]))
    return file.getvalue()


def _sheet(figures: Sequence[Figure]) -> Sheet:
    """Laid out from the top down, so that no amount of text squeezes a plot."""
    sheet = Sheet(figsize=(COLUMN_IN, 1), dpi=72)
    FigureCanvasAgg(sheet)  # to measure text
    # Inches from the top left corner, wherever that ends up.
    from_top = sheet.dpi_scale_trans + ScaledTranslation(0, 1, sheet.transFigure)  # type: ignore[arg-type]
    top = -EDGE_IN

    def write(words: str, size_pt: float, weight: str = "normal") -> None:
        nonlocal top
        letter_pt = size_pt * (BOLD_WIDER if weight == "bold" else 1)
        for line in textwrap.wrap(words, _letters(COLUMN_IN - 2 * EDGE_IN, letter_pt)):
            sheet.text(
                EDGE_IN, top, line, size=size_pt, weight=weight, transform=from_top, va="top"
            )
            top -= LINE_EM * size_pt / 72

    for figure in figures:
        write(figure.title, TITLE_PT, "bold")
        write(figure.about, NOTE_PT)
        axes = sheet.add_axes((0, 0, 1, 1))
        drawings = _plot(axes, figure)
        top = _place(axes, top - 2 * EDGE_IN, from_top) - EDGE_IN
        top = _key(axes, drawings, top, from_top)
        for note in figure.notes:
            write(note, NOTE_PT)
        top -= EDGE_IN if figure is figures[-1] else BETWEEN_IN
    sheet.set_figheight(-top)
    return sheet


def _place(axes: Axes, top: float, from_top: Transform) -> float:
    """Fit the axes and their labels to the column, below `top`. Returns where they end."""
    box = Bbox.from_extents(0.5, top - PLOT_IN, COLUMN_IN - EDGE_IN, top)
    axes.set_axes_locator(lambda *_: box.transformed(from_top - axes.figure.transFigure))
    for _ in range(2):  # the ticks change with the room that they leave
        drawn = axes.get_tightbbox()
        assert drawn is not None
        used = drawn.transformed(from_top.inverted())
        box.intervalx = box.x0 + EDGE_IN - used.x0, box.x1 - max(used.x1 + EDGE_IN - COLUMN_IN, 0)
    return used.y0


def _key(axes: Axes, drawings: list[tuple[Any, str]], top: float, from_top: Transform) -> float:
    """Draw the key below `top`, in as many columns as fit. Returns where it ends."""
    room = _letters(COLUMN_IN - KEY_EM * TEXT_PT / 72, TEXT_PT)
    handles = [handle for handle, name in drawings if name]
    names = [textwrap.fill(name, room) for _, name in drawings if name]
    for columns in range(min(len(names), MAX_KEY_COLUMNS), 0, -1):
        place = {"bbox_to_anchor": (EDGE_IN, top), "bbox_transform": from_top}
        key = axes.legend(handles, names, loc="upper left", ncols=columns, **place)
        used = key.get_window_extent().transformed(from_top.inverted())
        if used.x1 <= COLUMN_IN or columns == 1:
            return used.y0
    return top


def _plot(axes: Axes, figure: Figure) -> list[tuple[Any, str]]:
    """Returns what was drawn for each series, with its name."""
    drawings = [(_draw(axes, series), series.name) for series in figure.series]
    axes.set(xscale="log" if figure.x.log else "linear", yscale="log" if figure.y.log else "linear")
    _label(axes.xaxis, figure.x, COLUMN_IN - 0.7)
    _label(axes.yaxis, figure.y, PLOT_IN + 0.3)
    axes.set(xlim=figure.x.range, ylim=figure.y.range or (0 if figure.y.from_zero else None, None))
    names = [name for _, name in figure.x.ticks]
    if max(map(len, names), default=0) * len(names) > _letters(COLUMN_IN - 0.5, TEXT_PT):
        for name in axes.get_xticklabels():
            name.set(rotation=30, ha="right", rotation_mode="anchor")
    return drawings


def _draw(axes: Axes, series: Series) -> Any:
    x, y, low, high = (np.array(v, float) for v in (series.x, series.y, series.low, series.high))
    colour = COLOURS[series.colour].light
    if series.kind == "band":
        return axes.fill_between(x, low, high, color=colour, alpha=BAND_OPACITY, linewidth=0)
    if len(low):
        ink = COLOURS["ink"].light if series.kind == "bars" else colour
        axes.errorbar(x, low, (0 * low, high - low), fmt="none", ecolor=ink, lw=0.7, capsize=1.5)
    if series.kind == "bars":
        return axes.bar(x, y, series.bar_width, color=colour, edgecolor=colour)
    dashes = (0, tuple(series.dash)) if series.dash else "solid"
    return axes.plot(
        x,
        y,
        color=colour,
        linestyle=dashes if "line" in series.kind else "none",
        marker=MARKERS[series.symbol] if "points" in series.kind else "none",
        markeredgewidth=0,
        alpha=CLOUD_OPACITY if series.is_cloud else 1,
    )[0]


def _label(drawn: XAxis | YAxis, axis: Axis, room_in: float) -> None:
    drawn.set_label_text(textwrap.fill(axis.label, _letters(room_in, TEXT_PT)))
    drawn.set_minor_locator(NullLocator())
    drawn.grid(not axis.categories)
    if axis.ticks:
        drawn.set_ticks([at for at, _ in axis.ticks], [textwrap.fill(n, 22) for _, n in axis.ticks])
    elif axis.percent:
        drawn.set_major_formatter(lambda share, _: f"{round(100 * share, 8) + 0:.8g}%")


def _letters(room_in: float, size_pt: float) -> int:
    return int(72 * room_in / (LETTER_EM * size_pt))
