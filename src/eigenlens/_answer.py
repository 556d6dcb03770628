"""What a model says about one region."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eigenlens._types import Array
from eigenlens.model._intake import Box


class Candidate(NamedTuple):
    label: Any
    score: float  # higher is better; the classifier's `score_kind` says what it is
    photo: str | None = None  # the closest training photo of this label


@dataclass(frozen=True)
class Answer:
    """The answer for one face, or for one image.

    Attributes
    ----------
    label : str or None
        None for a stranger, for no face and for an error; ``reason`` then says which.
    candidates : list of (label, score, photo)
        Distinct labels, best first, each with its closest training photo if the model has any.
    box : (x, y, width, height) or None
        The face in the upright photo, if it was detected.
    reason : {"stranger", "no face", "too small", "blank", "noise", "error"} or None
    threshold : float or None
        The least score that is named, if the model answers "unknown".
    error, path : str or None
    time : float or None
        Seconds from the start, for a frame of a video.
    crop : array or None
        The picture that was classified.
    landmarks : array, shape (41, 2), or None
        As a `Face` has them, if it was detected.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.Answer(reason="no face").to_json()
    {'path': None, 'label': None, 'candidates': [], 'reason': 'no face'}
    """

    label: Any = None
    candidates: list[Candidate] = field(default_factory=list)
    box: Box | None = None
    reason: str | None = None
    error: str | None = None
    path: str | None = None
    crop: Array | None = field(default=None, repr=False, compare=False)
    landmarks: Array | None = field(default=None, repr=False, compare=False)
    threshold: float | None = None
    time: float | None = None

    def to_json(self) -> dict[str, Any]:
        """The object that ``predict --json`` prints."""
        candidates = [
            {k: v for k, v in c._asdict().items() if v is not None} for c in self.candidates
        ]
        optional: dict[str, Any] = {
            "box": self.box and list(self.box),
            "reason": self.reason,
            "error": self.error,
        }
        optional |= {"threshold": self.threshold, "time": self.time}
        always = {"path": self.path, "label": self.label, "candidates": candidates}
        return always | {key: value for key, value in optional.items() if value is not None}
