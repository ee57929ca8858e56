"""Results as tables on standard output."""

from collections.abc import Iterable, Sequence


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, justify="right", overflow="fold") for name in header]
    columns[0].justify = "left"
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)  # users' names stay text
    if not console.is_terminal:
        console.width = 200
    console.print(title, style="bold")
    console.print(table)


def number(value: float | None, style: str = ".2f") -> str:
    return "-" if value is None else format(value, style)


def interval(ends: Sequence[float | None] | None) -> str:
    return " to ".join(number(end, "+.1%") for end in ends) if ends and any(ends) else "-"
