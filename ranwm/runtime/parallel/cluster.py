"""Work on a Dask cluster. Inputs and results travel through it, so no disk need be shared."""

import hashlib
import logging
import pickle
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import distributed
import numpy as np

import ransim_fast
import ranwm
from ransim_fast import InputError
from ransim_fast.inputs import references
from ranwm.runtime import progress
from ranwm.runtime.parallel.local import Advance, Work, Workers

CONNECT_S = 10
NO_WORKERS_S = 60  # then the job stops, and the same command resumes it
POLL_S = 0.25
AT_ONCE = (32, 1024)  # pieces in flight: enough for workers that join later, and at most
_unpacking = threading.Lock()


def versions() -> dict[str, str]:
    """What must be the same on every machine for a seed to give the same episode."""
    return {
        "ranwm": ranwm.__version__,
        "physics": str(ransim_fast.PHYSICS_VERSION),
        "Python": "{}.{}".format(*sys.version_info),
        "NumPy": np.__version__,
        "ranwm source": _source_digest(),
    }


class Outcome(NamedTuple):
    """A piece's own error travels as a value, so that it is never taken for one of Dask's."""

    result: Any
    done: int
    error: BaseException | None = None


class Cluster(Workers):
    def __init__(self, client: distributed.Client, address: str) -> None:
        self._client, self._address, self._watching = client, address, threading.Lock()
        self._staffed_s = self._watched_s = time.monotonic()
        self._shipped: tuple[Any, Any] = (None, None)
        if not client.nthreads():
            progress.note(f"waiting for a worker to join {address}")
        while not (threads := sum(client.nthreads().values())):
            self._watch()
            time.sleep(POLL_S)
        for worker, theirs in client.run(versions, on_error="return").items():
            if isinstance(theirs, BaseException):
                raise InputError(f"worker {worker} lacks ranwm {ranwm.__version__}: {theirs}")
            _require_same(versions(), theirs, worker)
        self.count, self.at_once = threads, int(np.clip(2 * threads, *AT_ONCE))

    def placed[Item](self, work: Work[Item]) -> Work[Item]:
        if self._shipped[0] is not work:
            packed = _packed(work)
            with warnings.catch_warnings(), _wording_failures(self._client, self._address):
                warnings.filterwarnings("ignore", "Sending large graph")
                # As a task and not as scattered data, it survives the worker that holds it.
                self._shipped = work, self._client.submit(bytes, packed, pure=False)
        shipped = self._shipped[1]

        def remotely(item: Item, advance: Advance) -> Any:
            advance(0)
            with _wording_failures(self._client, self._address):
                outcome = self._outcome(shipped, item, advance)
            if outcome.error is not None:
                raise outcome.error
            advance(outcome.done)
            return outcome.result

        return remotely

    def _outcome(self, shipped: distributed.Future, item: object, advance: Advance) -> Outcome:
        future = self._client.submit(_compute, versions(), shipped, _packed(item), pure=False)
        ready = threading.Event()
        future.add_done_callback(lambda _: ready.set())
        while True:
            # A result can still be lost with its worker, and is then computed again.
            if ready.wait(POLL_S):
                try:
                    return future.result(timeout=NO_WORKERS_S)
                except TimeoutError:
                    if future.status == "error":
                        raise
            advance(0)
            self._watch()

    def _watch(self) -> None:
        with self._watching:
            if self._client.status != "running":
                raise CancelledError
            if (now_s := time.monotonic()) > self._watched_s + 2:
                self._watched_s = now_s
                self._staffed_s = now_s if self._client.nthreads() else self._staffed_s
            if now_s > self._staffed_s + NO_WORKERS_S:
                raise InputError(f"{self._address} has had no workers for {NO_WORKERS_S} s")


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we word its failures
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
            client = distributed.Client(address or "?", timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"cannot reach a Dask scheduler at '{address}': {error}") from None
    try:
        with _wording_failures(client, address):
            cluster = Cluster(client, address)
        yield cluster
    finally:
        with suppress(TimeoutError):
            client.close(timeout=2)


@contextmanager
def _wording_failures(client: distributed.Client, address: str) -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker:
        raise InputError(
            "workers died again and again on one piece; do they lack memory?"
        ) from None
    except InputError:
        raise
    except Exception as error:
        is_lost = isinstance(error, CancelledError | distributed.comm.CommClosedError)
        if is_lost or client.status != "running":
            raise InputError(f"lost the Dask scheduler at {address}") from None
        if "deserialization of the task graph" in str(error):
            raise InputError(f"the scheduler at {address} needs ranwm installed too") from None
        raise


def _packed(anything: object) -> bytes:
    """Users' own modules go along as code, so that workers need no copy of them."""
    for module in references.loaded_modules():
        cloudpickle.register_pickle_by_value(module)
    return cloudpickle.dumps(anything)


@lru_cache(maxsize=2)
def _unpacked(work: bytes) -> Any:
    try:
        return pickle.loads(work)
    except ImportError as error:
        raise InputError(f"a worker cannot import what your code needs: {error}") from None


def _compute(wanted: dict[str, str], work: bytes, item: bytes) -> Outcome:
    """On a worker. It checks again, since a worker may join at any time."""
    _require_same(wanted, versions(), distributed.get_worker().address)
    done: list[int] = []
    try:
        with _unpacking:
            function = _unpacked(work)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        return Outcome(function(pickle.loads(item), done.append), sum(done))
    except BaseException as error:  # even SystemExit, which would take the worker down
        return Outcome(None, 0, _portable(error))


def _portable(error: BaseException) -> BaseException:
    """The error with its traceback as a note, or its words alone if it cannot be pickled."""
    where = "On the worker:\n" + "".join(traceback.format_tb(error.__traceback__))
    try:
        cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    error.add_note(where)
    return error


def _require_same(ours: dict[str, str], theirs: dict[str, str], worker: str) -> None:
    for what, version in ours.items():
        if theirs.get(what) != version:
            raise InputError(
                f"worker {worker} has {what} version {theirs.get(what)}, and this machine "
                f"{version}; install the same on both, and restart the worker"
            )


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for package in (ransim_fast, ranwm):
        folder = Path(package.__path__[0])
        for path in sorted(folder.rglob("*"), key=Path.as_posix):
            if path.suffix in (".py", ".pyx", ".pxd"):
                digest.update(path.read_text().encode())
    return digest.hexdigest()[:12]
