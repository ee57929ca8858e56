import gzip
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from ransim_fast import InputError
from ransim_fast.inputs import tables
from ransim_fast.inputs.tables import reading

CLEAN = "time,job size,note\n0.5,1200.25,a\n2.25,3,b\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *names, file="table.csv"):
        (tmp_path / file).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tables.read_table(tmp_path / file, names or ["time", "job size"])

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n"),
        "sep=;\nnote; TIME ;Job_Size\na;0,5;1.200,25\nb;2,25;3\n",
        'Time,Job Size\n"0,5","1 200,25"\n"2,25",3\n',
        'time, job size, note\n.5, "1,200.25", "a, b"\n225e-2, +3.0, "two\nlines"\n',
        "Jobs by time, from the lab\n,,\n\n" + CLEAN.replace("a\n", "a\n\n,,\n  \n") + ",,\n\n",
        CLEAN + "2.75,1203.25,Total\n",
        "# " + CLEAN.replace("a\n", "a\n# a remark\n"),
        CLEAN.replace("a\n", "a\ntime,job size,note\n"),
        "note,time,job size\na,0.5,1200.25\n#b,1,5\n% c,1,5\n#N/A,2.25,3\n",
        "note,time,job size\n#1,0.5,1200.25\n# paused, then, resumed\n#2,2.25,3\n",
        'time,job size,note\n0.5,1200.25,"a\n# b"\n# a 5" screen, then, more\n2.25,3,b\n',
        "# Game: chess\n# Columns: time, job size\n0.5\t1200.25\n2.25\t3\n",
        "% time\tjob size\n0.5\t1200.25\t\n2.25\t3\t\n",
        "  time   job_size\n   0.5    1200.25 \n  2.25          3\n",
        ",time,job size\n0,0.5,1200.25\n1,2.25,3\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_values(read, text):
    table = read(text)
    assert tables.times_s(table, "time").tolist() == [0.5, 2.25]
    assert tables.numbers(table, "job size").tolist() == [1200.25, 3]


def test_gzip_parquet_lone_columns_and_empty_cells(read, tmp_path):
    assert len(read(gzip.compress(CLEAN.encode()), file="table.csv.gz")) == 2
    assert tables.numbers(read("time\n0,5\n12,25\n", "time"), "time").tolist() == [0.5, 12.25]
    holes = tables.numbers(read("time,job size\n1,\n2,N/A\n3,nan\n4,\u22125\n"), "job size")
    assert np.array_equal(holes, [np.nan] * 3 + [-5], equal_nan=True)
    start = datetime(2024, 1, 31, 23, 59, 59)
    frame = pl.DataFrame({"Time": [start + timedelta(seconds=1.5), start], "job size": [3, None]})
    frame.write_parquet(tmp_path / "[1].parquet")
    table = tables.read_table(tmp_path / "[1].parquet", ["time", "job size"])
    assert tables.times_s(table, "time").tolist() == [1.5, 0]
    assert np.array_equal(tables.numbers(table, "job size"), [3, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-01-31 23:59:59", "2024-02-01 00:00:00.5"),
        ("2024-01-31T23:59:59.000000000Z", "2024-02-01T01:30:00.5+01:30"),
        ("2024/1/31 23:59:59 UTC", "2024/2/1 0:00:00,5 UTC"),
        ("31/01/2024 23:59:59", "01/02/2024 00:00:00.5"),
        ("1/31/24 11:59:59 PM", "2/1/24 12:00:00.5 AM"),
        ("01.02.2024 23:59:59", "02.02.2024 00:00:00,5"),
        ("01/02/2024 10:00:00", "01/02/2024 10:00:01.5"),
        ("31-Jan-24 23:59:59", "1 February 2024 00:00:00.5"),
        ("Wed, Jan 31st, 2024 at 11:59:59 p.m.", "20240201T00:00:00.5"),
        ("2024.01.31_23.59.59", "2024.02.01_00.00.00.5"),
        ("31.01.2024 23.59.59", "01.02.2024 00.00.00,5"),
        ("2024-01-31_23-59-59", "20240201_000000.5"),
        ("2024-01-31 10:00:00:250", "2024-01-31 10:00:01:750"),
        ("2024-01-31T10:00:00+01:00[Europe/Paris]", "2024-01-31T09:00:01.5Z"),
        ("20240131235959", "20240201000000.5"),
        ("Mar  3, 2024 10:00:00.250000000 PST", "Mar  3, 2024 10:00:01.750000000 PST"),
        ("Mar 31, 2024 01:59:59 CET", "Mar 31, 2024 03:00:00.5 CEST"),
        ("Wed Jan 31 23:59:59 2024", "Thu Feb  1 00:00:00.5 2024"),
        ("[31/Jan/2024:23:59:59 +0100]", "[31/Jan/2024:23:00:00.5 +0000]"),
        ("45322.9999884259", "45323.0000057870"),
        ("10:59:59", "11:00:00.5"),
        ("1706745599", "1706745600.5"),
        ("1706745599000", "1706745600500"),
        ("1706745599000000000", "1706745600500000000"),
    ],
)
def test_spellings_of_two_times_that_are_one_and_a_half_seconds_apart(read, first, second):
    table = read(f'time,job size\n"{second}",1\n"{first}",1\n')
    assert tables.times_s(table, "time") == pytest.approx([1.5, 0], abs=1e-6)


def test_a_times_unit_comes_from_its_name_unless_it_is_given(read):
    table = read("Time (ms)\n1500\n", "time (ms)")
    assert [tables.times_s(table, "time (ms)", unit)[0] for unit in (None, "s")] == [1.5, 1500]


@pytest.mark.parametrize(
    ("names", "seconds"),
    [
        (["time_msec", "timeMs", "Time(milliseconds)", "TIMEMS", "ms since start"], 1.5),
        (["t [µs]", "elapsedMicros"], 0.0015),
        (["Time (min)"], 90_000),
        (["gapSeconds", "t_s"], 1500),
    ],
)
def test_spellings_of_a_unit(read, names, seconds):
    for name in names:
        times, is_known = tables.read_times(read(f"{name}\n1500\n", name), name)
        assert (times[0], is_known) == (seconds, True)


@pytest.mark.parametrize("name", ["time", "items", "status", "ns3_time"])
def test_a_name_that_gives_no_unit(read, name):
    assert tables.read_times(read(f"{name}\n1500\n", name), name) == ([1500], False)


@pytest.mark.parametrize(("step_s", "decimals"), [(1, 5), (1, 10), (900, 5), (0.25, 10)])
def test_a_spreadsheets_serial_dates_are_told_from_seconds_since_midnight(read, step_s, decimals):
    seconds = np.arange(200) * step_s
    serial = "".join(f"{45418.375 + s / 86400:.{decimals}f}\n" for s in seconds)
    assert tables.times_s(read("t\n" + serial, "t"), "t").tolist() == seconds.tolist()
    clock = 45418 + (np.arange(200) + np.random.default_rng(0).random(200)).round(decimals)
    assert tables.times_s(read("t\n" + "\n".join(map(str, clock)), "t"), "t") == pytest.approx(
        clock
    )


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n0.5,2\n",
        "0;1\n0,5;2\n",
        "# from the lab\n 0  1\n0.5\t2\n",
        "A title\ntime,size\n0,1\n0.5,2\n",
        "2024-01-31 10:00:00 1\n2024-01-31 10:00:00.5 2\n",
    ],
)
def test_columns_by_number_need_no_header(read, text):
    for table in (read(text, 1, 2), read(text, "1", "2")):
        assert tables.times_s(table, "1").tolist() == [0, 0.5]
        assert tables.numbers(table, "2").tolist() == [1, 2]


def test_a_first_row_is_never_taken_for_a_header(read):
    assert len(read("0\n1\n1\n30\n", 1)) == 4
    assert len(read("0,1\n5,6\n", "0", "1")) == 1  # as pandas names them
    for name, cause in [("0", "columns are 1 to 1"), ("time", "has no header")]:
        with pytest.raises(InputError, match=cause):
            read("0\n30\n", name)


@pytest.mark.parametrize(
    ("text", "first"),
    [("t\n1,5\n2,25\n", [1.5, 2.25]), ("1,5\n2,05\n", [1.5, 2.05]), ("1,5\n2,25\n", [1, 2])],
)
def test_a_lone_column_of_decimal_commas_by_number(read, text, first):
    assert tables.numbers(read(text, 1), "1").tolist() == first


def test_a_non_breaking_space_does_not_split_a_label(read):
    assert read("run\ncell a\ncell\xa0a\n", "run").labels("run").n_unique() == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("time,job size\n\n", "no rows under its header"),
        ("time,job sise\n1,2\n", "unknown column 'job size': did you mean 'job sise'"),
        ("time,job size,job size\n1,2,3\n", "columns 2 and 3 are both named"),
        (
            "time,job size\n1,2\n2,3,5\n",
            "line 3: it has 3 cells and the header has 2, so a decimal",
        ),
        ("time,job size,note\n1,2,a\n2,3\n4,5,b", "line 3: it has 2 cells and the header has 3"),
        ('time,job size\n1,"2\n2,3\n', "line 2: a quoted cell is not closed"),
        ('time,job size\n1,"1,200"\n', "line 2, column job size: '1,200' could be a whole number"),
        ("time;job size\n1;1.200\n", "'1.200' could be a whole number or a fraction"),
        (
            "time;job size\n1;1,5\n2;2,5\n3;3.5\n",
            "line 4.*'3.5' is not a number with a decimal comma",
        ),
        (
            "A title\n\ntime,job size\n1,2\n\n2,3 kB\n",
            "line 6, column job size: '3 kB' is not a number",
        ),
        ("time,job size\n1,2\n2,inf\n", "'inf' is not a number"),
        ("time,job size\n1,2\nlate,2\n", "line 3, column time: 'late' is not a number"),
        (
            "time,job size\n1,2\n,2\n",
            "line 3, column time: an empty cell is where a time should be",
        ),
        ("time,job size\n01/02/2024 1:00,1\n02/02/2024 1:00,1\n", "its day or its month first"),
        ("time,job size\n2024-02-30 1:00:00,1\n", "is not a time"),
        ("time,job size\n29:28.4,1\n", "is not a time"),
        ("time,job size\n10.11.12,1\n10.11.13,1\n", "'10.11.12' is not a number"),
        ("1,UDP\n2,TCP\n", "has no header"),
        ("time,job size\n10:28,1\n", "could be hours or minutes"),
        ("time,job size\n23:59:59,1\n00:00:01,1\n", "may be on another day"),
        ("time,job size\n2024-01-01 1:00Z,1\n2024-01-01 2:00,1\n", "time zone"),
        ("time,job size\n1.67708E+12,1\n", "has lost its last digits"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        table = read(text)
        tables.times_s(table, "time"), tables.numbers(table, "job size")


def test_tables_past_the_limits_are_refused(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB unpacked"):
        read(gzip.compress(b"1,2\n" * 300_000), file="table.csv.gz")
    monkeypatch.setattr(reading, "MAX_ROWS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 rows"):
        read(CLEAN + "1,2,c\n" * 2000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read(CLEAN + "1" * 1001 + ",2,c\n")
    with pytest.raises(InputError, match="not a whole Parquet file"):
        read(CLEAN, file="table.parquet")


@pytest.mark.parametrize("word", ["NIL", "nil", "/0", "#DIV/0!", "#VALUE!", "--", "None", "\\N"])
def test_a_word_for_no_number_is_an_empty_cell_but_stays_a_label(read, word):
    table = read(f"time;job size\n1;{word}\n2;2,5\n3;{word}\n4;1\n")
    assert tables.is_numeric(table, "job size") and table.labels("job size")[0] == word
    assert np.array_equal(tables.numbers(table, "job size"), [np.nan, 2.5, np.nan, 1], True)


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("Date,Hour", "2025-01-31,23", "2025-02-01,1"),
        ("DAY,HOUR_ID", "20250131,23", "20250201,01"),
        ("Date,Hour", "31.01.2025,24", "01.02.2025,2"),
        ("Date,Hour", "2025-01-31 00:00:00,23.0", "2025-02-01 00:00:00,1.0"),
        ("Date,Hour", "45688,23", "45689,1"),
        ("Date,Clock", "45688,23:00:00", "45689,01:00:00"),
        ("Date,Time", "1/31/2025,23", "2/1/2025,1"),
        ("Start Date,Start Time", "31-Jan-25,23:00", "01-Feb-25,01:00"),
        ("Time,Date", "11:00:00 PM,31 January 2025", "1:00:00 AM,1 February 2025"),
        ("Date,Hour", "2025/01/31,23:00-00:00", "2025/02/01,01:00-02:00"),
        ("Date,Hour,Minute", "2025-01-31,22,45", "2025-02-01,0,45"),
        ("when", "2025-01-31 23", "2025-02-01 01"),
        ("when", "2025013123", "2025020101"),
    ],
)
def test_a_date_and_an_hour_make_one_time_whichever_is_named(read, header, first, second):
    for name in header.split(",")[: 1 if header == "Date,Time" else 2]:
        table = read(f"{header},size\n{second},1\n{first},1\n", name)
        assert tables.times_s(table, name).tolist() == [7200, 0]


def test_the_parts_of_a_time_may_be_named_or_typed(read, tmp_path):
    table = read("Tag,Stunde\n2025-01-31,23\n2025-02-01,1\n", "Tag", "Stunde")
    assert tables.read_times(table, ["Tag", "Stunde"])[0].tolist() == [0, 7200]
    with pytest.raises(InputError, match="name the date, then"):
        tables.read_times(table, ["Stunde", "Tag"])
    moments = pl.Series([datetime(2025, 1, 31, 23), datetime(2025, 2, 1, 1)])
    unread = {"minute": [[1], [2]], "hr": [None, None]}
    for clock in ({"time": moments.dt.time()}, {"hour": moments.dt.hour()}):
        pl.DataFrame({"date": moments.dt.date(), **clock} | unread).write_parquet(
            tmp_path / "t.parquet"
        )
        table = tables.read_table(tmp_path / "t.parquet", ["date"])
        assert tables.times_s(table, "date").tolist() == [0, 7200]


@pytest.mark.parametrize(
    ("text", "apart_s"),
    [
        ("date,busy hour\n2025-01-01,20\n2025-01-02,9\n", 86_400),
        ("date,hour\n2025-01-01 20:00,20\n2025-01-01 21:00,21\n", 3600),
        ("time,date,hour\n3,2025-01-01,5\n4,2025-01-02,5\n", 1),
        ("hour,date\n30,2025-01-02\n48,2025-01-03\n", 18 * 3600),
        ("time,day\n10:00:00,Monday\n10:00:05,Monday\n", 5),
    ],
)
def test_a_whole_time_is_not_joined_to_another_column(read, text, apart_s):
    name = text.partition(",")[0]
    assert np.diff(tables.times_s(read(text, name), name)).tolist() == [apart_s]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('{"time": 1, "ues": [{"job size": 2}]}\n{"time": 2, "ues": []}\n', "JSON lines"),
        ('[\n  {\n    "time": 1\n  }\n]', "JSON"),
        ('<?xml version="1.0"?>\n<measCollecFile/>', "XML"),
        ("<html><table><tr><td>time", "HTML"),
    ],
)
def test_a_format_that_is_not_a_table_is_named(read, text, name):
    with pytest.raises(InputError, match=f"this is {name}, .*convert it to CSV"):
        read(text)
