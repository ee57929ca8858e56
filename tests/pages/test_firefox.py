"""A player and a report in stock Firefox, over WebDriver BiDi, as Playwright needs its own."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from websockets.sync.client import connect

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
QUIET = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "nimbus.rollouts.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "app.normandy.enabled": False,
    "toolkit.telemetry.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
}
END, LEFT = "\ue010", "\ue012"  # WebDriver's codes for these keys


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    """Sends a command about the one tab. Any error that a page logs fails the test."""
    if not FIREFOX:
        pytest.skip("needs Firefox on the PATH")
    monkeypatch.setenv("MOZ_REMOTE_SETTINGS_DEVTOOLS", "1")  # or it keeps its own settings server
    (profile := tmp_path / "profile").mkdir()
    prefs = (f'user_pref("{key}", {json.dumps(value)});\n' for key, value in QUIET.items())
    (profile / "user.js").write_text("".join(prefs))
    line = [FIREFOX, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(said.split()[-1] for said in process.stderr if "BiDi listening" in said)
            with connect(
                f"{address}/session", proxy=None, open_timeout=120, max_size=None
            ) as socket:

                def send(method, **params):
                    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
                    while (reply := json.loads(socket.recv(120)))["type"] == "event":
                        assert reply["params"]["level"] != "error", reply
                    assert reply["type"] == "success", reply
                    return reply["result"]

                send("session.new", capabilities={})
                send("session.subscribe", events=["log.entryAdded"])
                tab = send("browsingContext.create", type="tab")["context"]
                yield lambda method, **params: send(
                    method, context=tab, target={"context": tab}, **params
                )
        finally:
            process.terminate()


def test_a_player_and_a_report_work_in_firefox(firefox, run, short):
    def visit(name):
        firefox("browsingContext.navigate", url=Path(name).resolve().as_uri(), wait="complete")

    def value_of(script):
        reply = firefox("script.evaluate", expression=script, awaitPromise=True)
        assert reply["type"] == "success", reply
        return reply["result"]["value"]

    run(f"play --out player.html --controllers lookahead {short} --seed 3")
    line = f"evaluate --controllers tuned lookahead {short} --seed 3 --episodes 1"
    cost = run(f"{line} --report report.html")["controllers"]["tuned"]["cost"]

    visit("player.html")
    picture = "document.querySelector('canvas').toDataURL()"
    first = value_of(picture)
    keys = [{"type": kind, "value": key} for key in (END, LEFT) for kind in ("keyDown", "keyUp")]
    firefox("input.performActions", actions=[{"type": "key", "id": "keys", "actions": keys}])
    assert value_of("clock.value") == "11 s" and value_of(picture) != first
    assert value_of("state.charts[0].plot.data[0].y.at(-1)") == pytest.approx(cost, abs=0.006)
    assert value_of("state.charts.every((chart) => chart.plot.querySelector('.js-line'))")

    while not value_of("!state.timer"):
        pass  # BiDi would take a late change of address for the next page's arrival
    visit("report.html")
    assert value_of("plots.length > 5 && plots.every((plot) => plot.querySelector('.trace'))")
    assert f"{cost:.2f}" in value_of("document.querySelector('table').innerText")
    firefox("browsingContext.traverseHistory", delta=-1)
    loaded = "new Promise((done) => (document.readyState === 'complete' ? done() : onload = done))"
    assert value_of(f"{loaded}.then(() => clock.value)") == "11 s"
