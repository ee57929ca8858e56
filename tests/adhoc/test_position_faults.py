"""Files that look like a mobility trace, and would be read as another network than they hold."""

import numpy as np
import pytest

from ransim_fast import InputError
from ransim_fast.adhoc.traces import Trace

SCATTERED = np.random.default_rng(0).uniform(0, 500, (30, 3)).round(1)
WALK = np.random.default_rng(0).normal(3, 5, (30, 2)).cumsum(0).round(1)


@pytest.fixture
def load(tmp_path):
    def load(content, header="", **options):
        if not isinstance(content, str):
            content = "".join(" ".join(map(str, row)) + "\n" for row in content)
        (tmp_path / "moves.txt").write_text(header + content)
        return Trace.load(tmp_path / "moves.txt", **options)

    return load


@pytest.mark.parametrize(
    "rows",
    [
        np.c_[30 * np.arange(30), WALK],
        np.c_[np.arange(30), WALK],
        np.c_[np.arange(30)[::-1], WALK],
        np.c_[np.arange(30) % 15, WALK],
        np.c_[np.arange(30) // 3, SCATTERED[:, :2]],
        SCATTERED,
    ],
    ids=["t x y", "each second", "newest first", "two walks", "interleaved", "x y z"],
)
def test_rows_of_three_numbers_are_not_taken_for_nodes_that_never_move(load, rows):
    with pytest.raises(InputError, match=r"one node's walk.*add a header"):
        load(rows)


def test_lone_points_at_one_time_or_numbered_and_scattered_are_static_nodes(load):
    for first in (np.zeros(30), 1 + np.arange(30)):
        position_m = load(np.c_[first, SCATTERED[:, :2]]).position_m[..., :2]
        np.testing.assert_allclose(position_m, [SCATTERED[:, :2] - SCATTERED[:, :2].min(0)])
    walk = load(np.c_[30 * np.arange(30), WALK, np.ones(30)], "time x y node\n", units="m,s")
    assert walk.position_m.shape == (871, 1, 3)


def fixes(longitude=10.0):
    """Three nodes that go north, each 0.002° east of the last: 111 m at this latitude."""
    rows = [(n, 5 * t, 60 + t / 1e4, longitude + n / 500) for t in range(8) for n in range(3)]
    return np.array(rows)


@pytest.mark.parametrize("rows", [[0], [10], [23], range(0, 24, 3), range(18)])
@pytest.mark.parametrize("fix", [(0, 0), (-1, -1), (60, 0), (0, 10), (99.99, 999)])
def test_a_row_without_a_gps_fix_is_refused_by_its_line(load, rows, fix):
    table = fixes()
    table[list(rows), 2:] = fix
    with pytest.raises(InputError, match=f"line {rows[0] + 2}, .*(no fix|not degrees)"):
        load(table, "node time lat lon\n")


def test_a_wild_fix_and_a_projected_zero_are_refused_too(load):
    swapped = fixes()
    swapped[10, 2:] = swapped[10, :1:-1]
    with pytest.raises(InputError, match=r"line 12, .*far from the other positions"):
        load(swapped, "node time lat lon\n")
    projected = np.r_[SCATTERED[:, :2] + [385e3, 6672e3], [[0, 0]]]
    with pytest.raises(InputError, match=r"line 32, .*no fix"):
        load(projected, "easting northing\n")
    assert load(projected, "x y\n", units="m").present.shape == (1, 31)


@pytest.mark.parametrize("longitude", [10, -0.002, 179.999])
def test_distances_hold_across_any_meridian(load, longitude):
    table = fixes(longitude)
    table[:, 3] = (table[:, 3] + 180) % 360 - 180
    position_m = load(table, "node time lat lon\n").position_m
    assert position_m[0, :, 0] == pytest.approx([0, 111.2, 222.4], abs=0.1)


def test_a_far_node_is_kept_and_does_not_stretch_the_others(load):
    table = np.r_[[[-1, 0, 48.1, 11.5]], fixes()]
    position_m = load(table, "node time lat lon\n").position_m
    assert np.sort(position_m[0, :, 0])[:3] == pytest.approx([0, 111.2, 222.4], abs=0.1)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('<?xml version="1.0"?>\n<!-- a run -->\n<gpx><trk/></gpx>', "GPX"),
        ('<kml xmlns="x"></kml>', "KML"),
        ("$GPGGA,123519,4807.038,N,01131.000,E,1,08\n", "NMEA"),
        ('{\n "type": "FeatureCollection", "features": []}', "GeoJSON"),
        ('{"id": 1, "x": 0}\n{"id": 2, "x": 5}\n', "JSON lines"),
        ("0 9 0 50 0 50\n0 a 1 2\n0 b 3 4\n", "the ONE simulator"),
        ("0 9 0 50 0 50 0 0\n0 1 1 2\n0 2 3 4\n", "the ONE simulator"),
    ],
)
def test_a_format_that_is_not_read_is_named(load, text, name):
    with pytest.raises(InputError, match=f"this is {name}"):
        load(text)


def test_the_advice_for_the_one_simulators_files_works(load):
    trace = load("0 a 0 0\n0 b 30 0\n2 a 0 8\n2 b 30 0\n", "time node x y\n")
    assert trace.position_m[1].tolist() == [[0, 4, 0], [30, 0, 0]]
