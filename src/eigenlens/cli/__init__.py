"""The command line. Heavy imports go inside the commands, so that ``--help`` is quick."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

import eigenlens
from eigenlens.cli._demo import demo
from eigenlens.cli._evaluate import evaluate
from eigenlens.cli._faces import find, sort, verify
from eigenlens.cli._predict import detect, predict
from eigenlens.cli._show import info, serve
from eigenlens.cli._train import add, features, remove, rename, train

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS = (
    train,
    predict,
    evaluate,
    detect,
    verify,
    find,
    sort,
    add,
    remove,
    rename,
    info,
    features,
    serve,
    demo,
)
for command in _COMMANDS:
    app.command()(command)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"eigenlens {eigenlens.__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")


@app.callback()
def _root(version: Annotated[bool, _VERSION] = False) -> None:
    """Learn from a folder of images to recognise faces and textures, find defects, or segment."""


def main() -> None:
    # Python notices Ctrl-C only between calls, and one BLAS call can take many seconds.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write a file or a pipe in its code page, which loses letters of names.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    # Imports make a million lasting objects. Scanning them, then and at exit, costs 0.3 s.
    gc.set_threshold(200_000)
    try:
        app(prog_name="eigenlens")
    finally:
        gc.freeze()
