"""Progress, notes and errors on standard error, and text made safe for a terminal."""

import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

import eigenlens as el
from eigenlens._machine import has_cpu_quota
from eigenlens._messages import InputError, Listener, SettingError, listen
from eigenlens.io._label_file import csv_line

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, lines: bool = False) -> str:
    """Labels and paths may hold escape codes, which a terminal would obey."""
    shown = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))
    return shown if lines else shown.replace("\n", "\\n")


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_csv(cells: Iterable[Any]) -> None:
    line = csv_line(cells)[:-1]
    print(printable(line) if sys.stdout.isatty() else line)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(printable(name)), overflow="fold") for name in header)
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


class Reporter(Listener):
    """A live line on a terminal; elsewhere, each task's name once."""

    def __init__(self) -> None:
        self.live = sys.stderr.isatty()
        self._announced: set[str] = set()
        self._bar: Any = None

    def progress(self, task: str, done: int, total: int | None) -> None:
        if self.live:
            self._bar = self._bar or self._start_bar()
            (shown,) = self._bar.tasks
            shown.total, shown.completed, shown.description = total, done, printable(task)
        elif task not in self._announced and (total is None or total > 1):
            self._announced.add(task)
            print(f"{printable(task)}...", file=sys.stderr)

    def option(self, name: str, value: object = None) -> str:
        flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
        return flag if value is None or isinstance(value, bool) else f"{flag} {value!r}"

    def _start_bar(self) -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

        console = Console(stderr=True)
        text = TextColumn("{task.description}", markup=False)
        columns = SpinnerColumn(), text, BarColumn(), TaskProgressColumn()
        bar = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        bar.add_task("", total=None)
        bar.start()
        console.show_cursor()  # Ctrl-C ends the process with no chance to bring it back
        return bar

    def clear(self) -> None:
        """Take the live line away, until the next progress."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def make_room(self) -> None:
        """Take the live line away before a result is printed on the same terminal."""
        if sys.stdout.isatty():
            self.clear()

    def note(self, text: str) -> None:
        if text not in self._announced:  # every recipe of a comparison makes the same remarks
            self._announced.add(text)
            self.clear()
            print(printable(text, lines=True), file=sys.stderr)


def _explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "Ran out of memory. Use fewer or smaller images."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


@contextmanager
def running(
    jobs: int | None = None, cluster: str | None = None, device: str = "cpu"
) -> Iterator[Reporter]:
    """Give a command its threads, cluster and device, and turn its errors into an exit status."""
    reporter = Reporter()
    try:
        with listen(reporter), warnings.catch_warnings(), ExitStack() as stack:
            warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata
            warnings.showwarning = lambda message, *_, **__: reporter.note(f"Warning: {message}")
            if device != "cpu":  # before any work
                from eigenlens._device import require_device

                require_device(device)
            stack.enter_context(el.use_jobs(-1 if jobs is None and has_cpu_quota() else jobs))
            if cluster is not None:
                stack.enter_context(el.use_cluster(cluster))
            yield reporter
            sys.stdout.flush()  # so that a full disk is reported here
    except BrokenPipeError:
        raise
    except (InputError, OSError, MemoryError) as error:
        reporter.note(f"Error: {_explain(error)}")
        raise typer.Exit(2 if isinstance(error, SettingError) else 1) from None
    finally:
        reporter.clear()
