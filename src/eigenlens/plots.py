"""The report's figures. Each function returns a Matplotlib figure, which a notebook shows."""

from eigenlens.report._model_plots import codes, components, evidence, reconstructions, variance
from eigenlens.report._outcome_plots import (
    accuracy_by_components,
    confusion,
    mistakes,
    sweep,
    trade_off,
)

__all__ = [
    "accuracy_by_components",
    "codes",
    "components",
    "confusion",
    "evidence",
    "mistakes",
    "reconstructions",
    "sweep",
    "trade_off",
    "variance",
]
