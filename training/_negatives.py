"""Places without a face that a network takes for one."""

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.special import expit

from eigenlens.faces._detector import as_input
from training._examples import Places, anywhere, join, surely_faceless

_VIEW = 63  # pixels that are scanned at once
_STRIDE = 4


def corrected(places, outputs, turn=True):
    """Each place, moved to where a network's outputs say that the face is."""
    x, y, growth, angle = np.clip(outputs[:, 1:5], -0.7, 0.7).T.astype(float)
    return places.moved(x + 1j * y, growth + 1j * angle * turn)


def false_alarms(network, examples, n_views, least):
    """The scanning network's false peaks in random views, and its outputs for them."""
    found, outputs = [], []
    for _ in range(n_views // 128):
        views = anywhere(examples.atlas, examples.rng, 128)
        maps = network.infer(as_input(examples.plain(views, _VIEW), False))
        scores = maps[..., 0]
        peaks = (scores == maximum_filter(scores, (1, 3, 3))) & (scores > least)
        view, row, column = np.nonzero(peaks)
        offsets = _STRIDE * (column + 1j * row - (1 + 1j) * (maps.shape[1] - 1) / 2)
        places = views.take(view).moved(offsets / examples.face_pixels, 0j * view)
        sure = surely_faceless(examples.atlas, corrected(places, maps[peaks], False))
        sure &= surely_faceless(examples.atlas, places)
        found.append(places.take(sure))
        outputs.append(maps[peaks][sure])
    return join(*found), np.concatenate(outputs)


class Pool:
    """Draws each place about as often as it last fooled the network."""

    def __init__(self, places, scores):
        self.places, self.scores = Places(*places), scores

    def draw(self, rng, count):
        # The cap keeps the few real faces among the things from being drawn all the time.
        totals = np.cumsum(np.minimum(expit(self.scores), 0.3) ** 0.75 + 0.002, dtype=float)
        return np.searchsorted(totals, rng.random(count) * totals[-1])

    def renewed(self, network, examples, more, kept):
        """The hardest of these places and of ``more``, also where the network would move them."""

        def outputs_for(places):
            parts = np.array_split(np.arange(len(places.axes)), len(places.axes) // 256 + 1)
            views = (as_input(examples.plain(places.take(part)), True) for part in parts)
            return np.concatenate([network.infer(batch)[:, 0, 0, :5] for batch in views])

        places = join(self.places.take(np.argsort(-self.scores)[: kept // 2]), more)
        outputs = outputs_for(places)
        moved = corrected(places, outputs)
        is_new = np.arange(len(outputs)) >= len(outputs) - len(more.axes)
        moved = moved.take(is_new & (outputs[:, 0] > -4) & surely_faceless(examples.atlas, moved))
        scores = np.r_[outputs[:, 0], outputs_for(moved)[:, 0]]
        hardest = np.argsort(-scores)[:kept]
        return Pool(join(places, moved).take(hardest), scores[hardest])
