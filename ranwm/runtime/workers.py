"""Where independent pieces of work run: on this machine's threads, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from ransim_fast import InputError
from ranwm.runtime.threads import Workers


@contextmanager
def workers(threads: int | None, cluster: str | None = None) -> Iterator[Workers]:
    local = Workers(threads)
    if cluster is None:
        yield local
        return
    try:
        from ranwm.runtime.cluster import connect
    except ModuleNotFoundError:
        raise InputError("a cluster needs Dask: pip install 'dask[distributed]'") from None
    with connect(cluster) as remote:
        yield remote
