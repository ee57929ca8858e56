"""What a table becomes before any model sees it."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ransim_fast import InputError
from ranwm.logs.data import cleaning
from ranwm.logs.data.reading import read_like, read_new

ROWS = 600


@pytest.fixture
def read(tmp_path):
    def read(content, time="time", control="prb", target="mbps", run=(), unit=None):
        text = content if isinstance(content, str) else pl.DataFrame(content).write_csv()
        (tmp_path / "log.csv").write_text(text)
        roles = {"target": [target], "control": [control], "context": []}
        return read_new(tmp_path / "log.csv", time, run, roles, [], 1.8, unit)

    return read


def walk(rows=ROWS, seed=0):
    return 50 + np.random.default_rng(seed).normal(size=rows).cumsum().round(2)


def test_a_drive_test_with_rounded_stamps_is_one_unbroken_run(read):
    """Reports come about a second apart, so some seconds have two and some have none."""
    seconds = (np.arange(ROWS) + np.random.default_rng(0).uniform(0, 1.4, ROWS)).astype(int)
    rows = [
        f"2019.12.16_13.{s // 60:02}.{s % 60:02},{'5G' if t % 40 < 25 else 'LTE'},-,{t % 7}"
        for t, s in enumerate(np.sort(seconds))
    ]
    assert {*np.diff(np.sort(seconds))} == {0, 1, 2}
    header = "Timestamp,NetworkMode,RSSI,DL_bitrate"
    log = read("\n".join([header, *rows]), "Timestamp", "NetworkMode", "DL_bitrate")
    assert (log.schema.step_s, len(log.starts())) == (1, ROWS - 8)
    assert log.values[:, 0].tolist() == [t % 7 for t in range(ROWS)]
    newest_first = read("\n".join([header, *rows[::-1]]), "Timestamp", "NetworkMode", "DL_bitrate")
    assert (newest_first.values == log.values).all()
    idle = read({"time": np.sort(seconds), "prb": 1, "mbps": 0})
    assert len(idle.starts()) == len({*seconds}) - 8


def test_quick_reports_under_coarse_stamps_are_told_from_several_cells(read):
    stamps = np.arange(ROWS) // 4
    log = read({"time": stamps, "prb": 1, "mbps": walk()})
    assert (log.schema.step_s, log.values[:, 0].tolist()) == (0.25, walk().tolist())

    cells = np.stack([walk(ROWS // 4, seed) for seed in range(4)], axis=1).ravel()
    with pytest.raises(InputError, match=r"line 2 and line 3 differ.*add their column to --run"):
        read({"time": stamps, "prb": 1, "mbps": cells})
    visit = {"time": np.r_[:ROWS, 100:150], "prb": 1, "mbps": np.r_[walk(), walk(50, 1) + 30]}
    with pytest.raises(InputError, match="add their column to --run"):
        read(visit)


def test_an_unlikely_step_needs_its_unit(read, tmp_path):
    table = {"time": 1000 * np.arange(30), "prb": 1, "mbps": walk(30)}
    with pytest.raises(InputError, match=r"1,000 apart.*--time-unit"):
        read(table)
    with pytest.raises(InputError, match="unknown time unit"):
        read(table, unit="fortnights")
    assert read(table | {"time": 900 * np.arange(30)}).schema.step_s == 900
    assert read(table, unit="s").schema.step_s == 1000
    schema = read(table, unit="ms").schema
    assert schema.step_s == 1 and len(read_like(tmp_path / "log.csv", schema).starts()) == 22


def test_an_infinity_is_wild_among_decimal_commas_too(read):
    log = read("time;prb;mbps\n0;1;2,5\n1;1;-Inf\n2;1;3,5\n")
    assert log.wild_values()["mbps"]["lines"] == [3] and log.values[2, 0] == 3.5


def test_names_that_look_alike_are_one_run(read):
    names = ["café 1", "café\xa01", "cafe\u0301\u202f1"] * 10
    log = read({"time": range(30), "prb": 1, "mbps": walk(30), "run": names}, run=["run"])
    assert (log.run_names, len(log.starts())) == (["café 1"], 22)


def test_a_log_without_a_header_keeps_its_first_row(read):
    log = read("".join(f"{t},{t % 3},{t % 7}.5\n" for t in range(30)), "1", "2", "3")
    assert log.values[:2].tolist() == [[0.5, 0], [1.5, 1]] and len(log.values) == 30


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([123], 4294967295),
        ([7, 8], 127),
        ([1, 2, 3], [-np.inf, 2.0**64, 3.4e38]),
        ([0, 599], [-9999, 1e15]),
        ([50, 300], [2000.5, 4.2e9]),
        (range(200, 290), 65535),
        (range(0, ROWS, 9), -1),
        (range(100, 130), 4294967000 - np.arange(30)),
    ],
)
def test_wild_values_are_left_out_and_named(read, rows, values):
    mbps = np.random.default_rng(0).uniform(10, 30, ROWS)
    mbps[list(rows)] = values
    log = read({"time": range(ROWS), "prb": 1, "mbps": mbps})
    named = {"count": len(rows), "lines": [row + 2 for row in rows][:20]}
    assert (log.wild_values(), log.empty_cells()) == ({"mbps": named}, {})
    assert 10 < log.schema.targets[0].low < log.schema.targets[0].high < 30


def test_real_extremes_are_not_wild():
    rng = np.random.default_rng(0)
    congested, outage = rng.uniform(0, 500, ROWS), rng.normal(100, 0.1, ROWS)
    congested[100:105], outage[7] = [4e4, 9e4, 18e4, 18e4, 7e4], 0
    video = np.where(rng.random(ROWS) < 0.1, rng.uniform(2e4, 9e4, ROWS), rng.integers(0, 20, ROWS))
    rare_errors, snr_db = (np.arange(ROWS) == 9) * 40.0, rng.integers(-1, 30, ROWS) * 1.0
    for values in (congested, outage, video, rare_errors, snr_db, rng.lognormal(0, 1.5, ROWS)):
        assert not cleaning.find_wild(values).any()


def test_a_counter_becomes_its_rises_whatever_breaks_it(read):
    rises = np.random.default_rng(0).integers(100, 200, ROWS)
    totals = rises.cumsum()
    totals[400:] -= totals[399]
    totals[100] = 2**32 - 1
    log = read({"time": range(ROWS), "prb": 1, "mbps": totals})
    assert log.wild_values()["mbps"]["lines"] == [102, 402]
    assert log.values[401:, 0].tolist() == rises[401:].tolist()

    flushed_queue = np.tile(np.r_[1:51, [0] * 50], 6) * 1.0
    assert not cleaning.is_counter(flushed_queue, np.arange(ROWS) > 0)


def test_exploras_bursts_are_kept(public_data):
    path = Path(public_data, "explora", "kpis.csv")
    kpis = pl.read_csv(path, n_rows=1).select("^.*_(mbps|buffer_bytes|packets)$").columns
    roles = {"target": kpis, "control": ["embb_prb"], "context": []}
    log = read_new(path, "time", ["run"], roles, [], 1.8)
    assert (log.wild_values(), log.totals, len(log.starts())) == ({}, {}, 16_712)


@pytest.mark.parametrize(("first", "step"), [(0, 77), (0, 40), (0, 8), (3e6, 10), (3e6, 20)])
def test_milliseconds_under_a_hundred_are_not_taken_for_seconds(read, first, step):
    table = {"time": first + step * np.arange(30), "prb": 1, "mbps": walk(30)}
    with pytest.raises(InputError, match="--time-unit"):
        read(table)
    assert read(table, unit="MS").schema.step_s == pytest.approx(step / 1000)


@pytest.mark.parametrize(("first", "step"), [(0, 2), (0, 10), (50, 60), (3e6, 1), (3e6, 900)])
def test_a_usual_period_is_in_seconds(read, first, step):
    table = {"time": first + step * np.arange(30), "prb": 1, "mbps": walk(30)}
    assert read(table).schema.step_s == step


@pytest.mark.parametrize("every", [5, 10, 15, 40])
@pytest.mark.parametrize("part", [0, 0.4, 1])
def test_a_counter_that_often_starts_again_is_still_one(read, every, part):
    """`part` of a row's traffic comes after the reset."""
    rises = np.random.default_rng(0).integers(100, 200, (ROWS // every, every)) * 1.0
    rises[:, 0] *= part
    log = read({"time": range(ROWS), "prb": 1, "mbps": rises.cumsum(1).ravel()})
    assert log.schema.targets[0].is_counter
    assert log.values[:, 0].reshape(rises.shape)[:, 1:] == pytest.approx(rises[:, 1:])


def test_a_counter_that_wraps_or_sums_users_who_leave_is_one_and_a_sawtooth_is_not():
    rises, follows = np.random.default_rng(0).uniform(3e3, 6e3, ROWS), np.arange(ROWS) > 0
    assert cleaning.is_counter(rises.cumsum() % 2**16, follows)
    sawtooth = rises.reshape(-1, 12).cumsum(1).ravel()
    assert not cleaning.is_counter(sawtooth, follows, "dl buffer bytes")
    assert not cleaning.is_counter(sawtooth + 5e4, follows, "window")
    assert cleaning.is_counter(sawtooth + 5e4, follows, "total bytes")
    assert not cleaning.is_counter(walk(), follows, "total bytes")


def test_a_log_that_wild_values_break_up_names_them(refused):
    snr = np.where((np.arange(200) % 4 == 1) & (np.arange(200) < 185), np.inf, walk(200))
    table = {"time": range(200), "prb": np.arange(200) % 3, "mbps": walk(200), "snr": snr}
    for rows in (200, 180):
        pl.DataFrame(table).head(rows).write_csv(f"{rows}.csv")
        line = f"logs fit {rows}.csv --time time --controls prb --targets mbps --context snr"
        named = f"{np.isinf(snr[:rows]).sum()} cells of snr are left out, such as the wild inf"
        assert f"{named} on line 3" in refused(f"{line} --out model")


@pytest.mark.parametrize("time", ["Date", "Hour", "Date Hour"])
def test_hourly_counters_fit_and_score(run, time):
    rows = [
        f"2025-03-{1 + t // 24:02},{t % 24},{t // 5 % 3},{'NIL' if t == 40 else t % 7}"
        for t in range(120)
    ]
    Path("log.csv").write_text("\n".join(["Date,Hour,prb,volume", *rows]))
    found = run(f"logs fit log.csv --time {time} --controls prb --targets volume --steps 1 --out m")
    assert (found["step_s"], found["empty_cells"]) == (3600, {"volume": 1})
    assert run("logs score m log.csv")["windows"] == found["windows"] == 120 - 8 - 9
