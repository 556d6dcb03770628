"""The command ``info``."""

from pathlib import Path
from typing import Any

import eigenlens as el
from eigenlens._progress import first_few
from eigenlens.cli import _options as options
from eigenlens.cli._console import print_json, print_table, printable, running


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={f'{v:.4g}' if isinstance(v, float) else v}" for key, v in values.items()
    )


def info(model: options.Model, as_json: options.Json = False) -> None:
    """Say what a model holds, and list its steps and parameters."""
    with running():
        from eigenlens.model.store._builtin import model_file

        summary = el.summarize(el.load(model))
        summary["bytes"] = Path(model_file(model)).stat().st_size
        (print_json if as_json else _print_summary)(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    labels = summary.get("labels", [])
    facts = {
        "Recipe": summary["recipe"],
        "Picked because": summary.get("picked because"),
        "About": summary.get("about"),
        "Labels": labels and f"{len(labels):,}: {first_few(labels, 50)}",
        "Photos": summary.get("n_photos"),
        "Scores": summary.get("score"),
        "Strangers": "are answered as unknown"
        if summary.get("answers_unknown")
        else "get the best label",
        "Size": f"{summary['bytes'] / 1e6:,.2f} MB",
    }
    for name, value in facts.items():
        if value:
            print(printable(f"{name}: {value}"))
    print(f"{summary['contents']}\n")
    rows = [
        (s["name"], s["type"], _pairs(s["settings"]), _pairs(s["learned"]))
        for s in summary["steps"]
    ]
    print_table(["Step", "Type", "Parameters", "Learned"], rows)
