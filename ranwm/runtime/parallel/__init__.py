"""Where independent pieces of work run: on this machine's threads, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from ransim_fast import InputError
from ranwm.runtime.parallel.local import Workers
lazy from ranwm.runtime.parallel.cluster import connect


@contextmanager
def workers(threads: int | None, cluster: str | None = None) -> Iterator[Workers]:
    local = Workers(threads)
    if cluster is None:
        yield local
        return
    if not find_spec("distributed"):
        raise InputError("a cluster needs Dask: pip install 'dask[distributed]'")
    with connect(cluster) as remote:
        yield remote
