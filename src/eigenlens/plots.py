"""The report's figures. Each function returns a Matplotlib figure, which a notebook shows."""

from eigenlens.report._plots import (
    accuracy_by_components,
    codes,
    components,
    confusion,
    evidence,
    mistakes,
    reconstructions,
    sweep,
    trade_off,
    variance,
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
