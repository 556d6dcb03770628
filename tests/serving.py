"""Runs ``eigenlens serve`` for a test."""

import re
import subprocess
from contextlib import contextmanager

from support import COMMAND


@contextmanager
def serving(model, *options):
    """Gives the address. Past that, the server must print nothing: above all, no name."""
    with subprocess.Popen(
        [*COMMAND, "serve", model, "--port", "0", *options], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(
                match[0] for line in server.stderr if (match := re.search(r"http://\S+", line))
            )
        finally:
            server.terminate()
        assert server.stderr.read() == ""
