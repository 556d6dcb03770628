"""Where batches of files are processed: here, or on the cluster that is in use."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any


class Runner:
    """Runs batches one after another in this process. Each batch uses all threads."""

    remote = False

    def slots(self) -> int:
        """How many batches run at once."""
        return 1

    def check_paths(self, paths: Sequence[str]) -> None:
        """Raise if the batches will run where these files cannot be seen."""

    def run(
        self, work: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
    ) -> Iterator[Any]:
        """Yield ``work(shared, item)`` for each item, in order."""
        return (work(shared, item) for item in items)


active_runner: ContextVar[Runner] = ContextVar("runner", default=Runner())  # noqa: B039
