"""How far a measured share may be from the true one."""

import math

_Z = 1.959964  # a 95% interval


def wilson_interval(share: float, n_trials: float) -> tuple[float, float]:
    pull = _Z**2 / n_trials
    middle = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(min(middle - half, share), 0), min(max(middle + half, share), 1)
