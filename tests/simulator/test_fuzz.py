"""Whatever comes in, the answer is a result or an InputError. `make test-sanitized` tries more."""

import gzip
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from helpers import EVERYTHING, HALL, NOMINAL, STREETS, random_theta
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ransim_fast import InputError, Scenario, Simulator, sites
from ransim_fast.adhoc.scenario import AdHocScenario
from ransim_fast.adhoc.traces import Trace
from ransim_fast.engine import capacity
from ransim_fast.engine.records import OUTCOMES
from ransim_fast.inputs import tables
from ransim_fast.rules import RULES
from ransim_fast.scenario import PRESET_FOLDER

info = msgspec.inspect
fuzzed = settings(suppress_health_check=list(HealthCheck))
WORDS = [
    *"\n\r\t\0,;.\"'-+[]{}=#:/ <>$e",
    *[
        "\ufeff",
        "é",
        "٣",
        "1e999",
        "-1",
        "0",
        "9" * 30,
        "nan",
        "true",
        "1,234",
        "2024-02-29",
        "12:00 PM",
    ],
]
TABLE = 'title\nt,"size",cell\n2024-01-31 10:00:00.5,1200.5,0\n2024-01-31 10:00:03,7,2\n\n'
MOBILITY = [
    '$node_(0) set X_ 1\n$node_(0) set Y_ 2\n$ns_ at 1.0 "$node_(0) setdest 5 5 1"\n',
    "0 1 2 3 4 5\n0 0 0 9 1 1\n",
    '<fcd-export><timestep time="0"><vehicle id="a" x="1" y="50"/></timestep>'
    '<timestep time="2"><vehicle id="a" x="9" y="5"/></timestep></fcd-export>',
]
ANYTHING = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=3),
    st.lists(st.integers(-1, 2**64), max_size=3),
    st.dictionaries(st.text(max_size=2), st.integers()),
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=7)),
)  # fmt: skip


@st.composite
def mangled(draw, texts):
    data = draw(st.sampled_from(texts)).encode()
    for _ in range(draw(st.integers(0, 4))):
        at, cut = draw(st.integers(0, len(data))), draw(st.integers(0, 12))
        new = draw(st.one_of(st.sampled_from(WORDS).map(str.encode), st.binary(max_size=1)))
        data = data[:at] + new + data[at + cut :]
    return data


def values_by_key(kind, key=""):
    """Every numeric key with values from its range, the ends included."""
    if isinstance(kind, info.Metadata):
        yield from values_by_key(kind.type, key)
    elif isinstance(kind, info.UnionType):
        for own in kind.types:
            yield from values_by_key(own, key)
    elif isinstance(kind, info.StructType) and not key.endswith("trace"):
        for field in kind.fields:
            yield from values_by_key(field.type, f"{key}.{field.encode_name}".lstrip("."))
    elif isinstance(kind, info.DictType):
        for name in EVERYTHING.slices:
            yield from values_by_key(kind.value_type, f"{key}.{name}")
    elif isinstance(kind, info.VarTupleType):
        yield from values_by_key(kind.item_type, f"{key}[0]")
    elif isinstance(kind, info.IntType | info.FloatType):
        within = (st.integers if isinstance(kind, info.IntType) else st.floats)(kind.ge, kind.le)
        yield st.tuples(st.just(key), st.sampled_from([kind.ge, kind.le]) | within)
    elif isinstance(kind, info.BoolType):
        yield st.tuples(st.just(key), st.booleans())
    elif isinstance(kind, info.LiteralType):
        yield st.tuples(st.just(key), st.sampled_from(kind.values))


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(capacity, "MAX_JOBS_PER_S", 100_000)
    monkeypatch.setattr(capacity, "MAX_EPISODE_BYTES", 30 << 20)
    monkeypatch.setattr(capacity, "MAX_BATCH_BYTES", 200 << 20)


def exercise(scenario, rule="queue"):
    simulator = Simulator(scenario, [1], rule)
    rows = np.concatenate([simulator.warmup, simulator.run(random_theta(simulator, 2))[0]], axis=1)
    assert np.isfinite(rows).all()
    assert np.isfinite(simulator.rollout(random_theta(simulator, 7, 2), futures=1)).all()
    fields = scenario.layout.view(rows.astype(float))
    for place, name in enumerate(scenario.slices):
        left = fields[f"{name}.arrivals"].sum() - sum(fields[f"{name}.{k}"].sum() for k in OUTCOMES)
        assert left == simulator.jobs_in_system()[..., place].sum()


@fuzzed
@given(
    st.lists(st.one_of(*values_by_key(info.type_info(Scenario))), max_size=6),
    st.sampled_from(RULES),
    st.sampled_from([NOMINAL, EVERYTHING, STREETS, HALL]),
)
def test_any_values_in_range(changes, rule, scenario):
    burst = {"slice": "ai", "cell": 0, "start_s": 1, "duration_s": 1, "sessions": 2}
    base = scenario.replace(bursts=[burst])
    if any(key.startswith("sites") for key, _ in changes):
        plain = {"network.wraparound": False, "users.spread": "disc"}
        base = base.replace(plain, sites=[{"x_m": 0, "y_m": 0}, {"x_m": 3, "y_m": 0}])
    with suppress(InputError):
        exercise(base.replace(dict(changes)), rule)


GEOMETRY = [
    values
    for table in info.type_info(Scenario).fields
    if table.name in ("network", "sites", "radio", "users")
    for values in values_by_key(table.type, table.name)
]
SITE = {"x_m": 0, "y_m": 0, "azimuth_deg": 0}


@fuzzed
@given(
    st.lists(st.one_of(GEOMETRY), max_size=12),
    st.sampled_from([STREETS, HALL, HALL.replace(sites=[SITE]), NOMINAL.replace(sites=[SITE])]),
)
def test_any_terrain(changes, scenario):
    for change in changes:  # one by one, so that a misfit does not end the try
        with suppress(InputError):
            scenario = scenario.replace(dict([change]))
    assert np.isfinite(sites.coupling(scenario)).all()
    with suppress(InputError):
        exercise(scenario)


@fuzzed
@given(mangled([path.read_text() for path in sorted(PRESET_FOLDER.iterdir())]))
def test_any_scenario_file(tmp_path, data):
    (tmp_path / "s.toml").write_bytes(data)
    with suppress(InputError):
        AdHocScenario.load(tmp_path / "s.toml")
    with suppress(InputError):
        exercise(Scenario.load(tmp_path / "s.toml"))


@fuzzed
@given(
    mangled([TABLE, TABLE.replace(",", ";"), "t\tsize\tcell\n0,5\t1\t1\n9\t2\t0\n"]), st.booleans()
)
def test_any_table(tmp_path, data, zipped):
    (path := tmp_path / ("t.csv.gz" if zipped else "t.csv")).write_bytes(
        gzip.compress(data) if zipped else data
    )
    with suppress(InputError):
        table = tables.read_table(path, ["t", "size"], ["cell"])
        assert np.isfinite(tables.times_s(table, "t")).all()
        assert len(tables.numbers(table, "size")) == len(table.labels("size")) == len(table) > 0


@fuzzed
@given(
    st.lists(
        st.tuples(st.floats(-9, 9) | st.floats(), st.floats(0, 1e9), st.integers(0, 2)), max_size=30
    ),
    st.sampled_from(list(NOMINAL.slices)),
    st.sampled_from([{}, {"cell": "cell"}, {"copies": 1}, {"copies": 100}, {"start_s": 3}]),
    st.sampled_from([0, 1e-300, 1e-3, 1, 7.3]),
)
def test_any_trace(tmp_path, rows, name, keys, load):
    (tmp_path / "t.csv").write_text(
        "t,size,cell\n" + "".join("{},{},{}\n".format(*r) for r in rows)
    )
    trace = {
        "file": str(tmp_path / "t.csv"),
        "time": "t",
        "size": "size",
        "size_unit_kbit": 1,
        **keys,
    }
    with suppress(InputError):
        exercise(NOMINAL.replace(slices={name: {"trace": trace, "load": load}}))


@fuzzed
@given(mangled(MOBILITY))
def test_any_mobility_file(tmp_path, data):
    (tmp_path / "moves").write_bytes(data)
    with suppress(InputError):
        assert np.isfinite(Trace.load(tmp_path / "moves", 5).position_m).all()


@fuzzed
@given(st.integers(0, 14), ANYTHING)
def test_any_argument(place, value):
    simulator = Simulator(NOMINAL, [0, 1])
    plans = random_theta(simulator, 1, 2)
    calls = [
        lambda: Simulator(value, [0]),
        lambda: Simulator(NOMINAL, value),
        lambda: Simulator(NOMINAL, [0], rule=value),
        lambda: Simulator(NOMINAL, [0], threads=value),
        lambda: simulator.step(value),
        lambda: simulator.run(value),
        lambda: simulator.rollout(value),
        lambda: simulator.rollout(plans, seed=value),
        lambda: simulator.rollout(plans, horizon_s=value),
        lambda: simulator.redrawn(value),
        lambda: simulator.users(value),
        lambda: NOMINAL.replace({"slices.xr": value}),
        lambda: NOMINAL.replace({"slices.ai.trace": value}),
        lambda: NOMINAL.replace(slices=value),
        lambda: NOMINAL.replace(bursts=value),
    ]
    with suppress(InputError):
        calls[place]()
    assert np.isfinite(simulator.step(simulator.rule.default)[0]).all()
