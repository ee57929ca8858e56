"""`ranwm serve`: a valid command for every line, whatever the line holds."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ransim_fast import Scenario
from ranwm import Loop
from ranwm.ran.network.json_lines import MAX_LINE_BYTES, answers
from ranwm.serve import serve

QUOTAS = Scenario.load("nominal").replace(
    slices={"xr": {"max_share": 0.6}, "ai": {"min_share": 0.11}, "voice": {"dedicated_share": 0.05}}
)
GOOD = b'{"period_s": 1, "kpis": {"xr.arrived_mbit": [5.4, 9.1, 0]}}'
NOISY = """
import os
print("imported")
class Noisy:
    rule = "direct"
    def start(self, scenario, seeds): return None
    def act(self, state, history):
        print("from Python")
        os.write(1, b"from C\\n")
        return [[0.5, 0.25, 0.25, 0, -3]], None
"""

numbers = st.one_of(
    st.floats(0, 1), st.floats(0, 2e3), st.floats(), st.integers(), st.sampled_from([1e-12, None])
)
anything = st.recursive(
    numbers | st.booleans() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=4,
)
names = st.sampled_from(QUOTAS.layout.gnb_fields) | st.sampled_from([*QUOTAS.layout.columns, "x"])
kpis = st.dictionaries(names, st.lists(numbers, min_size=3, max_size=3), max_size=8)
reports = st.fixed_dictionaries({"period_s": st.floats(0.001, 3), "kpis": kpis})
mistakes = st.fixed_dictionaries(
    {}, optional={"period_s": anything, "kpis": st.dictionaries(names, anything) | anything}
)
lines = st.one_of(
    *(kind.map(lambda value: json.dumps(value).encode()) for kind in (reports, mistakes, anything)),
    st.binary(max_size=20).map(lambda raw: raw.replace(b"\n", b"")),
)


def served(loop, lines):
    stream = io.BytesIO(b"".join(line + b"\n" for line in lines))
    return [json.loads(answer, parse_constant=pytest.fail) for answer in answers(loop, stream)]


@given(
    st.sampled_from(["tuned", "lookahead", "needs"]),
    st.integers(6, 275) | st.sampled_from([15, 25, 50, 75, 100]),
    st.lists(lines, min_size=1, max_size=6),
)
def test_any_lines_give_valid_commands(controller, prbs, lines):
    found = served(Loop(controller, QUOTAS, prbs=prbs, percent=True), lines)
    assert len(found) == len(lines)
    size = {15: 2, 25: 2, 50: 3, 75: 4, 100: 4}.get(prbs, 1)
    for answer in found:
        for key, whole, group in (("share", 1, 1), ("prbs", prbs, size), ("percent", 100, 1)):
            shares = np.array(list(answer[key].values())) / whole
            assert (shares.sum(0) <= 1 + 1e-6).all()
            for share, item in zip(shares, QUOTAS.slices.values(), strict=True):
                assert (
                    item.least_share - 1e-6 <= share.min() <= share.max() <= item.max_share + 1e-6
                )
            assert np.abs(shares - list(answer["share"].values())).max() < 3 * group / whole
        assert all(-10 <= power_db <= 0 for power_db in answer["power_db"])
        assert all(0 <= offload <= 1 for offload in answer["offload"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"", "not JSON"),
        (b'{"kpis": {"\xff": 1}}', "utf-8"),
        (GOOD[:30], "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"9" * 5000, "not JSON"),
        (b" " * 2 * MAX_LINE_BYTES + GOOD, "bytes long"),
        (b"[1, 2]", "a line must be"),
        (b'{"period_s": -1, "kpis": {}}', "period_s must be"),
        (b'{"period_s": "1", "kpis": {}}', "period_s must be"),
    ],
    ids=range(9),
)
def test_a_line_that_is_no_report_repeats_the_commands_and_changes_nothing(line, message):
    first, bad, last = served(Loop("needs", QUOTAS), [GOOD, line, GOOD])
    assert message in bad.pop("error")
    assert bad == first and [first, last] == served(Loop("needs", QUOTAS), [GOOD, GOOD])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"utilisation": [1, 1, 1]}, "did you mean 'utilization'"),
        (
            {"utilization": [40, 0.5, 0.5]},
            "utilization[0] is 40, outside 0 to 1 (share): is it in percent?",
        ),
        ({"xr.served_mbit": [1, 1, 1]}, "served or dropped plus the growth of the queue"),
        ({"utilization": [1, 1]}, "each of 3 cells"),
        ({f"field{i}": 1 for i in range(50_000)}, "and 49995 more"),
    ],
    ids=range(5),
)
def test_a_wrong_field_is_named_and_the_rest_is_used(extra, message):
    report = json.loads(GOOD)
    (clean,) = served(Loop("needs", QUOTAS), [b"\xef\xbb\xbf" + GOOD + b"\r"])
    report["kpis"] |= extra
    (answer,) = served(Loop("needs", QUOTAS), [json.dumps(report).encode()])
    assert message in answer.pop("error") and answer == clean


def test_an_unknown_key_is_named():
    (answer,) = served(Loop("needs", QUOTAS), [b'{"period": 1, "kpis": {}}'])
    assert "did you mean 'period_s'" in answer["error"]


def test_each_answer_comes_before_the_next_line_and_nothing_else_does(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    words = "-m ranwm serve --controller noisy.py:Noisy --prbs 52 --forecast xr.late --json"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *words.split()], cwd=tmp_path, **pipes) as server:
        server.stdin.write(GOOD + b"\n")
        server.stdin.flush()
        answer = json.loads(server.stdout.readline())
        rest, printed = server.communicate(GOOD)  # the last line needs no newline
    assert answer["prbs"]["xr"] == [26] * 3 and answer["forecast"] is None
    assert (json.loads(rest), server.returncode) == (answer, 0)
    assert all(words in printed for words in (b"imported", b"from Python", b"from C"))


def test_a_scenario_that_is_handed_over_says_why_at_the_start_and_in_answers(
    tmp_path, monkeypatch, capfd
):
    (tmp_path / "narrow.toml").write_text("[radio]\nbandwidth_mhz = 5\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GOOD)))
    with pytest.warns(UserWarning, match="the rule decides.*bandwidth") as told:
        serve("causal-cell", str(tmp_path / "narrow.toml"))
    reason, *_ = json.loads(capfd.readouterr().out)["handed_over_because"]
    assert reason in str(told[0].message)
    serve("causal-cell", "nominal")  # waiting for the first report is no cause for a warning
