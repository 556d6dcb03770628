"""Where batches of files are processed: here, or on a Dask cluster."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from eigenlens import __version__
from eigenlens._machine import spans, use_jobs
from eigenlens._messages import InputError, progress

_CONNECT_SECONDS = 5
_ABANDONED_SECONDS = 30  # long enough for a worker to be restarted


class Runner:
    """Runs batches one after another in this process. Each batch uses all threads."""

    remote = False

    def slots(self) -> int:
        """How many batches run at once."""
        return 1

    def check_paths(self, paths: Sequence[str]) -> None:
        """Raise if the batches will run where these files cannot be seen."""

    def run(self, work: Callable[..., Any], shared: Any, items: Sequence[Any]) -> Iterator[Any]:
        """Yield ``work(shared, *item)`` for each item, in order."""
        return (work(shared, *item) for item in items)

    def in_batches(
        self, task: str, work: Callable[..., Any], shared: Any, length: int, *columns: Any
    ) -> Iterator[Any]:
        """Yield ``work(shared, *batch)`` for each ``length`` rows of the columns, with progress."""
        parts = spans(len(columns[0]), length)
        results = self.run(work, shared, [[column[part] for column in columns] for part in parts])
        for part in parts:
            yield next(results)  # not bound to a name, since a summary can be large
            progress(task, part.stop, len(columns[0]))


active_runner: ContextVar[Runner] = ContextVar("runner", default=Runner())  # noqa: B039


def _first_unseen(paths: list[str]) -> tuple[str, str | None]:
    """Run on a worker, this gives its release of eigenlens and the first path that it lacks."""
    return __version__, next((path for path in paths if not Path(path).exists()), None)


def _run_on_worker(work: Callable[..., Any], shared: Any, item: SimpleNamespace) -> Any:
    with use_jobs(1):  # Dask already runs one task on each core
        return work(shared, *item.value)


class DaskRunner(Runner):
    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client

    def slots(self) -> int:
        return max(1, int(sum(self.client.nthreads().values())))

    def check_paths(self, paths: Sequence[str]) -> None:
        spread = paths[:: max(1, len(paths) // 50)]
        here = [str(Path(path).absolute()) for path in spread if Path(path).exists()]
        for worker, answer in self.client.run(_first_unseen, here, on_error="return").items():
            if isinstance(answer, OSError):
                continue  # it has just died, and will be given no work
            if isinstance(answer, Exception) or answer[0] != __version__:
                raise InputError(f"Install eigenlens {__version__} on the worker {worker}.")
            if answer[1]:
                raise InputError(
                    f"{answer[1]}: the worker {worker} cannot see this file. Workers read images "
                    "themselves, so mount the folder at the same path on each."
                )

    def run(self, work: Callable[..., Any], shared: Any, items: Sequence[Any]) -> Iterator[Any]:
        submit = partial(self.client.submit, pure=False)
        # Dask searches lists and tuples for tasks, so each value travels in a namespace.
        with warnings.catch_warnings():
            # Dask advises scattering a large value, but a scattered value dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            sent = submit(attrgetter("value"), SimpleNamespace(value=shared))
        futures = (submit(_run_on_worker, work, sent, SimpleNamespace(value=i)) for i in items)
        running = deque(islice(futures, 2 * self.slots() + 1))  # bounds the results that wait
        while running:
            result = self._result(running.popleft())
            running.extend(islice(futures, 1))
            yield result

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        last_worker_seen = time.monotonic()
        # A task can raise any of these itself. Only its status tells the two cases apart.
        with suppress(FutureCancelledError, OSError, KilledWorker):
            while future.status != "error" and self.client.status == "running":
                with suppress(TimeoutError):
                    return future.result(timeout=1)
                if self.client.nthreads():
                    last_worker_seen = time.monotonic()
                elif time.monotonic() - last_worker_seen > _ABANDONED_SECONDS:
                    break
        if future.status != "error":
            raise InputError("The cluster lost its scheduler or all its workers during the job.")
        if isinstance(error := future.exception(), KilledWorker):
            raise InputError("Workers keep dying on the same batch. Give them more memory.")
        raise error.with_traceback(future.traceback())


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        install = "pip install 'dask[distributed]'"
        raise InputError(f"A cluster needs the extra 'dask': {install}") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot reach a Dask scheduler there ({error}).") from None


@contextmanager
def use_cluster(cluster: Any) -> Iterator[None]:
    """Spread decoding, features and statistics over Dask workers inside a ``with`` block.

    It applies to the functions that take files: `train`, `evaluate`, `predict_files` and
    `write_features`. Workers read the images themselves, at the same absolute paths.

    Parameters
    ----------
    cluster : str, distributed.Client or None
        A scheduler's address, or a client. None changes nothing.

    Examples
    --------
    >>> import eigenlens as el
    >>> with el.use_cluster(None):  # or "tcp://127.0.0.1:8786"
    ...     model = el.recipe("2dpca")
    """
    with ExitStack() as stack:
        if cluster is not None:
            client = stack.enter_context(_connect(cluster)) if isinstance(cluster, str) else cluster
            try:
                client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            except TimeoutError:
                advice = "Start some with 'dask worker'."
                raise InputError(f"The cluster has no workers. {advice}") from None
            stack.callback(active_runner.reset, active_runner.set(DaskRunner(client)))
        yield
