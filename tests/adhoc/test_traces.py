import gzip
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from ransim_fast import InputError
from ransim_fast.adhoc import AdHocScenario, trace_formats
from ransim_fast.adhoc.selection import select_scenarios
from ransim_fast.adhoc.traces import Trace
from ranwm.adhoc.policies import run_policy

# One movement in each format: a node goes 30 m east, then 40 m north, at 10 m/s; another waits.
NS2 = """\
$ns_ at 3.0 "$node_(1) setdest 30.0 40.0 10.0"
$ns_ at 0.0 "$node_(1) setdest 500.0 0.0 10.0"
$ns_ at 1.0 "$god_ set-dist 1 2 1"
$ns_ at 2.0 "$node_(2) setdest 9.0 9.0 0.0"
# starting positions may come last
$node_(1) set X_ 0.0
$node_(1) set Y_ 0.0
$node_(2) set X_ 100.0
$node_(2) set Y_ 0.0
"""
BONNMOTION = "0.0 0.0 0.0 3.0 30.0 0.0 7.0 30.0 40.0\n2.0 100.0 0.0\n"
MOVER_M = [(0, 0), (10, 0), (20, 0), (30, 0), (30, 10), (30, 20), (30, 30), (30, 40)]
FCD = "<fcd-export>\n{}</fcd-export>\n".format(
    "".join(
        f'<timestep time="0:01:{t:02}.00">\n<vehicle id="a" x="{x}" y="{y}"/>\n'
        '<person id="a" x="100" y="0"/>\n</timestep>\n'
        for t, (x, y) in enumerate(MOVER_M)
    )
)


CSV = "time,node,x,y\n0,2,0,0\n3,2,30,0\n7,2,30,40\n0,10,100,0\n"
OTHER_CSV = (
    "Survey\nY (km);posX_km;Sensor ID;timeMs;rssi\n"
    "0;0,1;b;500;1\n0,04;0,03;a;7500;1\n0;0;a;500;1\n0;0,03;a;3500;1\n"
)


@pytest.mark.parametrize(
    "text",
    [NS2, BONNMOTION, FCD, CSV, OTHER_CSV],
    ids=["ns-2", "BonnMotion", "FCD", "CSV", "other CSV"],
)
@pytest.mark.parametrize("saved", ["plain", "windows", "gzip"])
def test_each_format_gives_the_same_movement(tmp_path, text, saved):
    path = tmp_path / ("trace.gz" if saved == "gzip" else "trace")
    windows = ("\ufeff" + text + "\n").replace("\n", "\r\n").encode()
    path.write_bytes(
        {"plain": text.encode(), "windows": windows, "gzip": gzip.compress(text.encode())}[saved]
    )
    trace = Trace.load(path)
    np.testing.assert_allclose(
        trace.position_m[..., :2], [[at, (100, 0)] for at in MOVER_M], atol=1e-9
    )
    assert trace.present.all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NS2[:70], "line 2: not a whole ns-2"),
        (NS2.replace("500.0", "5OO"), "line 2: '5OO' is not a number"),
        (NS2.replace("500.0", "[exit]"), r"line 2: '\[exit\]' is not a number"),
        (NS2.replace("$node_(2) set Y_ 0.0\n", ""), "line 4: node 2 never gets a starting"),
        (NS2.replace("9.0 0.0", "9.0 -1"), "line 4: a time or speed is negative"),
        (BONNMOTION[:-5], "line 2: 2 numbers are not whole waypoints"),
        (BONNMOTION.replace("7.0", "1.0"), "line 1: time runs backwards"),
        (BONNMOTION.replace("3.0", "3,0"), "line 1: '3,0' is not a number"),
        (BONNMOTION.replace("3.0", "nan"), "line 1: 'nan' is not a number"),
        (FCD[:150], "line 7: the XML is broken or cut off"),
        (FCD.replace(' y="10"', ""), "line 19: a vehicle has no 'y'"),
        ("<routes/>", "no nodes"),
        ("# nothing\n", "empty"),
        ("0,1,2\n1,5,6\n", "needs a header with x and y"),
        (CSV.replace("node", "who"), "tells the nodes apart"),
        (CSV.replace("time", "frame"), "line 3, column node: '2' is in two places"),
        (CSV.replace("30,40", "30,"), "line 4, column y: an empty cell is not a coordinate"),
        ("lat,lon\n100,5\n", "not degrees"),
        ("0 0 0 1e8 1e8 1", "duration_s must be"),
    ],
)
def test_a_broken_trace_gets_a_message_with_its_line(tmp_path, text, message):
    (tmp_path / "broken").write_text(text)
    with pytest.raises(InputError, match=f"broken: .*{message}"):
        Trace.load(tmp_path / "broken")


def test_a_cut_off_or_oversized_gzip_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "trace.gz"
    path.write_bytes(gzip.compress(FCD.encode())[:-20])
    with pytest.raises(InputError, match="cut off"):
        Trace.load(path)
    path.write_bytes(gzip.compress(b"0 " * 2**20))
    monkeypatch.setattr(trace_formats, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        Trace.load(path)


def test_degrees_become_metres(tmp_path):
    vehicles = '<vehicle id="a" x="13" y="60"/><vehicle id="b" x="13.002" y="60.001"/>'
    (tmp_path / "geo.xml").write_text(
        f'<fcd-export><timestep time="0">{vehicles}</timestep></fcd-export>'
    )
    assert Trace.load(tmp_path / "geo.xml").position_m[0, 1] == pytest.approx(
        [111.2, 111.2, 0], abs=0.1
    )


@pytest.mark.parametrize(("x", "y"), [(110, 200), (110, 80)])
def test_metres_under_sumos_flag_for_degrees_stay_metres(tmp_path, x, y):
    steps = "".join(
        f'<timestep time="{t}"><vehicle id="a" x="{10 + 10 * t}" y="0"/>'
        f'<vehicle id="b" x="{x}" y="{y}"/></timestep>'
        for t in range(2)
    )
    flag = '<!-- <fcd-output.geo value="true"/> -->'
    (tmp_path / "fcd.xml").write_text(f"{flag}<fcd-export>{steps}</fcd-export>")
    assert Trace.load(tmp_path / "fcd.xml").position_m.max((0, 1)).tolist() == [100, y, 0]


@pytest.mark.parametrize(
    ("text", "doubt", "units"),
    [
        ("x,y\n13,60\n13.002,60.001\n", "within 0.002 m", "deg"),
        ("0 0 0\n0 0.111 0.111\n", "within 0.111 m", "km"),
        ("x,y\n0,0\n11100,11100\n", "15,698 m apart", "cm"),
        ("0 0 0 10000 111 111\n0 0 0\n", "move at 0.0157 m/s", "m,ms"),
    ],
)
def test_unlikely_units_are_asked_for(run, text, doubt, units):
    Path("nodes").write_text(text)
    with pytest.raises(InputError, match=f"{doubt}.*--trace-units"):
        select_scenarios("manet", "nodes")
    found = run(f"adhoc trace nodes --trace-units {units}")
    assert found["size_m"] == pytest.approx([111, 111, 0], abs=0.3) and found["duration_s"] <= 10
    assert select_scenarios("manet", "nodes", trace_units="m,s")[0][0].nodes == 2


@pytest.mark.parametrize(
    "text",
    [
        NS2[NS2.index('$ns_ at 2.0 "$node_(2)') :],
        "0 0 0\n0 100 0\n",
        "id,x,y\n1,0,0\n2,100,0\n",
        "Latitude,Longitude\n0,5\n0,5.0009\n",
    ],
)
def test_positions_without_moves_are_a_static_network_run_to_its_end(tmp_path, text):
    (tmp_path / "nodes").write_text(text)
    trace = Trace.load(tmp_path / "nodes")
    assert trace.position_m[0, :, 0] == pytest.approx([0, 100], abs=0.1)
    battery = AdHocScenario().replace({"energy.battery_j": 0.1})
    still = battery.replace({"mobility.model": "static"}, nodes=2, range_m=0.1)
    ours, expected = (
        run_policy("all-heads", s, [0], t) for s, t in [(battery, trace), (still, None)]
    )
    assert ours["last_death"] == expected["last_death"] > 10


def test_a_tables_node_is_there_from_its_first_row_to_its_last(tmp_path):
    (tmp_path / "n.csv").write_text("t,id,x,y\n0,a,0,0\n3,a,9,0\n1,b,5,5\n2,b,6,6\n2,c,1,1\n")
    present = Trace.load(tmp_path / "n.csv").present.T
    assert present.tolist() == [[1, 1, 1, 1], [0, 1, 1, 0], [0, 0, 1, 1]]


def test_a_node_counts_only_while_present():
    present = np.arange(11)[:, None] >= [0, 6]
    metrics = run_policy("all-heads", "manet", [0], Trace("late", np.zeros((11, 2, 3)), present))
    assert (metrics["served_rounds"], metrics["connectivity"]) == ((10 + 4) / 2, 1)


def test_the_ns2_files_own_link_counts(run, public_data):
    path = public_data / "mobility" / "scen-670x670-50-600-20-0"
    found = run(f"adhoc trace {path} --range-m 250 --duration-s 900")
    assert (found["nodes"], found["initial_links"], found["link_changes"]) == (50, 389, 1041)


def test_bonnmotions_two_exports_agree(public_data):
    native, exported = (
        Trace.load(public_data / "mobility" / name, 600)
        for name in ("rwp_10.movements.gz", "rwp_10.ns_movements")
    )
    assert native.position_m.shape == (601, 10, 3)
    np.testing.assert_allclose(native.position_m, exported.position_m, atol=1e-6)


@pytest.mark.parametrize(
    ("opening", "line"),
    [
        ("", "0 1 {}"),
        ("", "$node_({}) set X_ 1"),
        ('<fcd-export><timestep time="0">', '<vehicle id="{}" x="1" y="1"/>'),
    ],
)
def test_too_many_nodes_or_lines_are_refused_before_the_rest_is_read(
    tmp_path, monkeypatch, opening, line
):
    (path := tmp_path / "moves").write_text("\n".join([opening, *map(line.format, range(4)), "<?"]))
    monkeypatch.setattr(trace_formats, "MAX_NODES", 3)
    with pytest.raises(InputError, match="limit of 3 nodes"):
        Trace.load(path)
    monkeypatch.setattr(trace_formats, "MAX_LINES", 4)
    with pytest.raises(InputError, match="5 lines, past the limit of 4"):
        Trace.load(path)


ROUTES = """<routes>
<flow id="car" begin="0" end="60" period="4" from="A0B0" to="B2C2"/>
<person id="walker" depart="5"><walk from="A0B0" to="B0C0"/></person>
</routes>"""


@pytest.mark.skipif(not shutil.which("sumo") and not os.environ.get("CI"), reason="needs SUMO")
def test_a_trace_that_real_sumo_wrote(run):
    Path("routes.xml").write_text(ROUTES)
    simulate = "sumo -n net.xml -r routes.xml --end 150 --xml-validation never --fcd-output"
    for line in (
        "netgenerate --grid --grid.number 3 --grid.length 200 --sidewalks.guess -o net.xml",
        f"{simulate} fcd.xml",
        f"{simulate} fcd.xml.gz --human-readable-time",
    ):
        subprocess.run(line.split(), check=True, capture_output=True)
    trace, steps = Trace.load("fcd.xml"), ElementTree.parse("fcd.xml").getroot()
    assert trace.present.sum(1).tolist() == [len(step) for step in steps]
    assert trace.present.shape[1] == 16
    assert not trace.present[-1, 0]
    np.testing.assert_array_equal(Trace.load("fcd.xml.gz").position_m, trace.position_m)

    rows = run("adhoc evaluate --policies dmac wm-cluster --trace fcd.xml --episodes 2")[
        "scenarios"
    ]["fcd.xml"]
    assert rows["dmac"]["served_rounds"] == pytest.approx(trace.present[:-1].sum() / 16, rel=0.02)
    assert rows["wm-cluster"]["connectivity"] > 0.5
    run("adhoc collect --episodes 2 --trace fcd.xml --out data")
    fit = run("adhoc train --data data --steps 3 --rollouts 1 --out policy")
    assert np.isfinite(list(fit["loss"].values())).all()
