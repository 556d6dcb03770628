"""Where batches of files are processed: here, or on the cluster that is in use."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from eigenlens._parallel import spans
from eigenlens._progress import progress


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
