"""The command ``serve``."""

from typing import Annotated

from typer import Option

from eigenlens._errors import InputError
from eigenlens.cli import _options as options
from eigenlens.cli._console import running


def serve(
    model: options.Model,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but a loopback address demands a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(
            envvar="EIGENLENS_TOKEN",
            metavar="TEXT",
            help="Demand this token. Also EIGENLENS_TOKEN.",
        ),
    ] = None,
    min_face: options.MinFace = None,
    jobs: options.Jobs = None,
) -> None:
    """Serve a web page and a JSON API for a model, or for a new, empty gallery."""
    with running(jobs) as reporter:
        try:
            from eigenlens.web._server import run_server
            from eigenlens.web._service import Service
        except ModuleNotFoundError:
            raise InputError("'serve' needs the extra 'web': pip install fastapi uvicorn") from None
        service = Service(model, min_face)

        def announce(url: str) -> None:
            if service.is_new():
                reporter.note(
                    f"There is no {model} yet. The page offers to start an empty gallery, "
                    "and the first enrolment saves it there."
                )
            reporter.note(f"Open {url}  (Ctrl-C stops)")

        run_server(service, host, port, token, announce)
