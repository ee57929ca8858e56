"""The command line. A verb is a module with a function of its name, and `show` for its result."""

import atexit
import gc
import json
import keyword
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

from ranwm import __version__
lazy from ransim_fast.errors import InputError, unknown
lazy from ranwm.cli import flags
lazy from ranwm.reporting.new_files import Unwritten
lazy from ranwm.runtime import progress

VERBS = {
    "demo": "watch a learned model control the network beside tuned rules",
    "adapt": "train causal-any further on your scenario",
    "collect": "simulate episodes into a data set",
    "tune": "fix a rule's parameters with CMA-ES",
    "train": "fit a world model to data sets, giving a controller",
    "evaluate": "compare controllers on paired seeds",
    "validate": "hold world models against the true simulator",
    "play": "write a page that plays episodes, with a map and forecasts",
    "study": "tune, collect, train, run DAgger and evaluate, from nothing",
    "sweep": "compare controllers at each value of a scenario key",
    "serve": "control a real network: JSON lines of KPIs in, commands out",
    "trust": "let a stored folder run the rule or model that it names",
    "logs": "the verbs for KPI logs of real networks",
    "adhoc": "the verbs for ad hoc networks",
}
ADHOC_VERBS = {
    "evaluate": "compare cluster-head policies on paired seeds",
    "collect": "simulate episodes under varied, noisy policies into a data set",
    "train": "fit a world model to a data set, and a policy inside it",
    "validate": "hold world models against the true simulator",
    "play": "write a page that plays two policies side by side",
    "study": "remake the shipped policy, its model-free twin and the ablations",
    "trace": "count a mobility trace's nodes and links",
}
LOGS_VERBS = {
    "import": "join a folder of SCOPE-format files into one table",
    "fit": "learn how a log's KPIs answer to its controls",
    "score": "hold a fitted model against another log",
    "whatif": "forecast the rows after a log's last, under controls that you set",
}
GROUPS = {"adhoc": ADHOC_VERBS, "logs": LOGS_VERBS}


@contextmanager
def _failing_plainly() -> Iterator[None]:
    try:
        yield
        print(end="", flush=True)  # or else a failure to write comes too late to be caught
    except KeyboardInterrupt:
        _fail("interrupted; the same command resumes whatever was being stored", status=130)
    except BrokenPipeError:
        _fail(None, status=141)  # as by SIGPIPE: the reader, such as `head`, has had enough
    except OSError as error:
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    except InputError as error:
        _fail(error)


def _fail(message: object, status: int = 2) -> NoReturn:
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"ranwm: {message}\n" if message else "")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:  # Python would try again on leaving, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


@_failing_plainly()
def main(arguments: Sequence[str] | None = None) -> None:
    words = _own_arguments() if arguments is None else list(arguments)
    group, verbs = ["ranwm"], VERBS
    if words and words[0] in GROUPS:
        group, verbs, words = ["ranwm", words[0]], GROUPS[words[0]], words[1:]
    verb, *rest = words or ["--help"]
    if verb in ("-h", "--help"):
        print(f"usage: {' '.join(group)} VERB [OPTIONS] [--json]\n")
        print(*(f"  {name:10}{about}" for name, about in verbs.items()), sep="\n")
        print(f"\n`{' '.join(group)} VERB --help` lists a verb's options.")
    elif verb == "--version":
        print("ranwm", __version__)
    elif verb in verbs:
        name = verb + "_" * keyword.iskeyword(verb)
        module = import_module(".".join([*group, name]))
        run(getattr(module, name), module.show, rest, " ".join(group))
    else:
        raise unknown("verb", verb, verbs)


@_failing_plainly()
def run(
    function: Callable[..., dict[str, Any]],
    show: Callable[[dict[str, Any]], None],
    arguments: Sequence[str] | None = None,
    group: str = "ranwm",
) -> None:
    """Call `function` with flags made from its signature, and print what it returns."""
    words = _own_arguments() if arguments is None else arguments
    positional, named = flags.parse(function, words, f"{group} {function.__name__.rstrip('_')}")
    show = _print_json if named.pop("json", False) else show
    try:
        with progress.shown():
            result = function(*positional, **named)
    except Unwritten as error:
        with suppress(OSError):  # a full disk may stop this too, and the file is the news
            show(error.result)
        raise
    show(result)


def _print_json(result: dict[str, Any]) -> None:
    if result:  # `serve` has none, and its reader takes every line for an answer
        print(json.dumps(result, allow_nan=False))


def _own_arguments() -> list[str]:
    """The process is a command and not someone's program, so it is also set up as one."""
    gc.set_threshold(100_000)  # most objects come from imports, and live to the end
    atexit.register(gc.freeze)
    # By default torch's threads spin for so long that one busy core slows training manyfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    return sys.argv[1:]
