"""Join a folder of SCOPE-format files into one table."""

from pathlib import Path
from typing import Any

lazy import polars as pl

from ransim_fast import InputError
from ransim_fast.errors import refuse_past
from ranwm.reporting.exports import inert
from ranwm.reporting.new_files import new_file, require_suffix, reserved
from ranwm.runtime import progress
lazy from ransim_fast.inputs.tables import NoRows
lazy from ransim_fast.inputs.tables.reading import MAX_ROWS
lazy from ranwm.logs.data.scope import PATTERN, read_scope

FIT = (
    "--time time_ms --run run --controls slice_prb scheduling_policy --labels scheduling_policy "
    "slice_id --context slice_id num_ues --targets dl_mbps dl_buffer_bytes"
)


def import_(folder: Path, /, out: Path, keep_stale: bool = False) -> dict[str, Any]:
    """Make a table for `logs fit` from every *_metrics.csv under a folder, each file as a run.

    Args:
        folder: Of ColO-RAN, COMMAG or TRACTOR files, at any depth.
        out: A new CSV or Parquet file.
        keep_stale: Keep the rows before a file's last break of over an hour, as runs of their own.
    """
    require_suffix("--out", out, (".csv", ".parquet"))
    with reserved(out):
        return _join(folder, Path(out), keep_stale)


def _join(folder: Path, out: Path, keep_stale: bool) -> dict[str, Any]:
    paths = sorted(p for p in Path(folder).rglob(PATTERN) if not p.name.startswith("."))
    if not paths:
        raise InputError(f"there is no {PATTERN} file under the folder {folder}")
    frames, stale, empty, unread, rows = [], {}, [], {}, 0
    with progress.bar("importing", len(paths)) as advance:
        for path in paths:
            advance(1)
            name = path.relative_to(folder).as_posix()
            try:
                frame = read_scope(path)
            except NoRows:
                empty.append(name)
                continue
            except InputError as error:
                unread[name] = str(error)
                continue
            run, session = pl.lit(inert(name.removesuffix(PATTERN[1:]))), pl.col("session")
            is_latest = session == session.max()
            named = (
                pl.when(is_latest)
                .then(run)
                .otherwise(pl.format("{} (earlier {})", run, session + 1))
            )
            kept = frame.select(named.alias("run"), pl.all()).filter(is_latest | keep_stale)
            if len(kept) < len(frame):
                stale[name] = len(frame) - len(kept)
            frames.append(kept.drop("session"))
            refuse_past("rows", rows := rows + len(kept), MAX_ROWS)
    if not frames:
        for name, why in unread.items():
            raise InputError(f"no file under {folder} can be read; {name}: {why}")
        raise InputError(f"every {PATTERN} file under {folder} is empty")
    table = pl.concat(frames)
    table = table.cast({c.name: pl.Int64 for c in table if c.name != "run" and (c % 1 == 0).all()})
    with new_file(out) as file:
        (table.write_csv if out.suffix.lower() == ".csv" else table.write_parquet)(file)
    settings = table.group_by("run").agg(pl.struct("slice_prb", "scheduling_policy").n_unique())
    return {
        "out": str(out),
        "rows": rows,
        "runs": len(settings),
        "runs_whose_controls_change": int((settings["slice_prb"] > 1).sum()),
        "columns": table.columns,
        "stale_rows": stale,
        "empty_files": empty,
        "unread_files": unread,
    }


def show(result: dict[str, Any]) -> None:
    print(f"{result['rows']:,} rows of {result['runs']:,} runs are in {result['out']}")
    for name, count in result["stale_rows"].items():
        print(f"Left out {count:,} stale rows of {name}; --keep-stale keeps them.")
    for name in result["empty_files"]:
        print(f"{name} has no rows.")
    for name, why in result["unread_files"].items():
        print(f"Left out {name}: {why}")
    if not result["runs_whose_controls_change"]:
        print("No run changes its PRBs or scheduler, so the table shows little of their effect.")
    print(f"Next: ranwm logs fit {result['out']} {FIT} --out DIR")
