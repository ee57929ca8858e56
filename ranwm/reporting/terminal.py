"""Results as tables on standard output."""

from collections.abc import Iterable, Sequence
from typing import Any

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()
) -> None:
    columns = [Column(name, justify="right", overflow="fold") for name in header]
    columns[0].justify = "left"
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)  # users' names stay text
    if not console.is_terminal:
        console.width = 200
    with console.capture() as drawn:  # rich would end the program itself on a closed pipe
        console.print(title, style="bold")
        console.print(table)
    print(drawn.get(), *(f"{note}\n" for note in notes), sep="", end="")


def number(value: float | None, style: str = ".2f") -> str:
    return "-" if value is None else format(value, style)


def interval(ends: Sequence[float | None] | None) -> str:
    return " to ".join(number(end, "+.1%") for end in ends) if ends and any(ends) else "-"


def show_data_set(result: dict[str, Any]) -> None:
    print(f"{result['episodes']} episodes are in {result['out']}")
    print(f"digest {result['digest']}")


def show_training(result: dict[str, Any]) -> None:
    if not result["loss"]:
        print(f"{result['model']} is stored in {result['out']}")
        return
    print_table(
        f"{result['model']}: {result['steps']} steps, stored in {result['out']}",
        ("held-out loss", "before", "after"),
        [(k, f"{result['loss_before'][k]:.4f}", f"{v:.4f}") for k, v in result["loss"].items()],
    )
