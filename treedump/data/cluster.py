"""Hand work to a Dask cluster, if there is one. Dask does all the scheduling."""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from treedump.aliases import DaskFrame
from treedump.errors import UsageError
from treedump.packages import require_packages

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from dask.dataframe import DataFrame as DaskDataFrame
    from distributed import Client, Future
    from numpy.typing import NDArray

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_client: ContextVar[Client | None] = ContextVar("client", default=None)
_WAIT_SECONDS = 10
"""How long to wait for a scheduler, for the first worker, and for a lost one to be replaced."""
_LOST = "the connection to the Dask scheduler was lost."
_PARTITIONS_AT_ONCE = 128
"""The results of this many come back together."""


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Within the block, `map_tasks` runs on the cluster whose scheduler is at `address`."""
    if address is None:
        yield
        return
    require_packages("a cluster", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=_WAIT_SECONDS)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise UsageError(f"the Dask scheduler at {address} has no workers.") from None
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


def map_tasks(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`map`, on the connected cluster if there is one. Few items are under way, so memory stays flat."""
    if (client := _client.get()) is None:
        yield from map(work, items)
        return
    from dask import delayed

    # A task of its own holds the model, so each worker is sent it once, and again if one is lost.
    shared = client.compute(delayed(work, traverse=False, pure=False))
    window = 2 * max(sum(client.nthreads().values()), 1)
    running: deque[Future] = deque()
    for item in items:
        running.append(client.submit(operator.call, shared, item, pure=False))
        if len(running) >= window:
            yield _awaited(client, running.popleft())
    while running:
        yield _awaited(client, running.popleft())


def _awaited(client: Client, task: Future) -> Any:
    """The task's result. Dask itself would wait for ever for a worker to come."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker, wait

    try:
        while not task.done():
            with suppress(TimeoutError):
                wait(task, timeout=1)
            if not task.done():
                client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise UsageError(f"the Dask cluster has had no workers for {_WAIT_SECONDS} seconds.") from None
    except (CancelledError, OSError):
        raise UsageError(_LOST) from None
    try:
        return task.result()
    except CancelledError:
        raise UsageError(_LOST) from None
    except KilledWorker:
        raise UsageError("one batch has stopped several Dask workers. They may need more memory.") from None


def is_dask_frame(rows: object) -> bool:
    """Whether the rows are a Dask DataFrame. Asking does not import Dask."""
    return "dask" in sys.modules and hasattr(rows, "to_delayed") and hasattr(rows, "map_partitions")


def map_partitions(work: Callable[[pd.DataFrame], _Result], frame: DaskDataFrame) -> Iterator[_Result]:
    """The results of `work` on each partition of a Dask DataFrame, in order."""
    import dask

    shared = dask.delayed(work, traverse=False, pure=False)
    tasks = [dask.delayed(operator.call)(shared, partition) for partition in frame.to_delayed()]
    for start in range(0, len(tasks), _PARTITIONS_AT_ONCE):
        yield from dask.compute(*tasks[start : start + _PARTITIONS_AT_ONCE])


def _as_frame(
    work: Callable[[pd.DataFrame], NDArray[Any]],
    names: list[str],
    kind: np.dtype[Any] | type[object],
    partition: pd.DataFrame,
) -> pd.DataFrame:
    import pandas as pd

    values = work(partition) if len(partition) else None
    return pd.DataFrame(values, index=partition.index, columns=names).astype(kind)


def map_lazily(
    work: Callable[[pd.DataFrame], NDArray[Any]], frame: DaskDataFrame, names: list[str], kind: np.dtype[Any]
) -> DaskFrame:
    """A Dask DataFrame of the matrices that `work` gives for each partition, with the rows' own index."""
    on_partition = partial(_as_frame, work, names, object if kind.kind == "U" else kind)
    return cast(DaskFrame, frame.map_partitions(on_partition, meta=on_partition(frame._meta)))
