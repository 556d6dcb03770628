"""What a model says about a photo: for each face, a name or "unknown"."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, starmap
from typing import Any

from sklearn.pipeline import Pipeline

from eigenlens._answer import Answer
from eigenlens._files import PathLike
from eigenlens._machine import count_jobs, spans
from eigenlens._messages import InputError
from eigenlens._settings import check_whole
from eigenlens.faces._crop import has_shipped_embedding
from eigenlens.io._pictures import EVERY, Pictures, over_media
from eigenlens.io._read import decode_picture
from eigenlens.model._intake import Region, crops_in, with_sources
from eigenlens.model._model import Model

_HELD_BYTES = 1 << 22
_MOST_WAITING = 600


def identify(model: Pipeline, image: Any, *, top: int = 1) -> list[Answer]:
    """Answer for each face in a picture, the main face first.

    Unlike ``model.predict``, which always gives the best label for the main face, this answers
    None for strangers. A model that does not look for faces gives one answer.

    Parameters
    ----------
    model : Pipeline
    image : path, bytes, PIL image, array or Face
        As for `find_faces`, or one of its results.
    top : int, default 1
        How many candidates to list.

    Returns
    -------
    list of Answer
        Never empty: a photo without a face gives one answer that says so.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "texture")
    >>> el.identify(model, el.read_image(sample_folder / "test/brick/0.png"))[0].label
    'brick'
    """
    check_whole("top", top, 1)
    intake = (own := Model.of(model)).intake(answering=True)
    return own.answer([intake.regions(decode_picture(image, intake.colour))], top)


class Tracker:
    """Names the people in a camera's frames, each from all that was seen of their face so far.

    Faces are linked from frame to frame by place and likeness. An answer's ``track`` says which
    face it is. A track ends when its face has been missing from more than 5 frames.

    Parameters
    ----------
    model : Pipeline
        Of the recipe "faces".
    top : int, default 1
        How many candidates to list.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> photo = skimage.data.astronaut()
    >>> tracker = el.Tracker(el.recipe("faces").fit([photo], ["Eileen Collins"]))
    >>> [(a.track, a.label) for frame in (photo, photo[9:]) for a in tracker.identify(frame)]
    [(1, 'Eileen Collins'), (1, 'Eileen Collins')]
    """

    def __init__(self, model: Pipeline, *, top: int = 1) -> None:
        from eigenlens.faces._tracks import Tracks

        check_whole("top", top, 1)
        self._model, self._top = Model.of(model), top
        if not has_shipped_embedding(self._model):
            raise InputError(
                "Expected a model of the recipe faces, trained by release 0.2 or later."
            )
        self._tracks = Tracks(self._model.head)

    def identify(self, frame: Any) -> list[Answer]:
        """As `identify`, for the next frame."""
        intake = self._model.intake(answering=True)
        regions = intake.regions(decode_picture(frame, intake.colour))
        answers = self._model.answer([regions], self._top, with_features=True)
        return self._tracks.named(answers, self._tracks.follow(answers))


def _by_track(model: Model, answers: Iterator[Answer]) -> Iterator[Answer]:
    """A video's frames wait until their tracks have ended, or for `_MOST_WAITING` looks."""
    from eigenlens.faces._tracks import Tracks

    for (_, is_video), own in groupby(
        answers, lambda answer: (answer.path, answer.time is not None)
    ):
        if not is_video:
            yield from own
            continue
        tracks, waiting = Tracks(model.head), deque[tuple[list[Answer], list[Any]]]()
        for _, same in groupby(own, lambda answer: answer.time):
            followed = tracks.follow(frame := list(same))
            waiting.append(([replace(answer, features=None) for answer in frame], followed))
            while waiting and (
                len(waiting) > _MOST_WAITING or all(map(tracks.has_ended, waiting[0][1]))
            ):
                yield from tracks.named(*waiting.popleft())
        yield from chain.from_iterable(starmap(tracks.named, waiting))


def _answer_batch(shared: tuple[Model, int], pictures: Pictures) -> list[Answer]:
    model, top = shared
    intake, answers = model.intake(answering=True), []
    is_tracked = pictures.times is not None and has_shipped_embedding(model)
    found: list[list[Region]] = []
    # A few pictures are read at a time, and small ones wait for more, which is much faster.
    for part in spans(len(pictures), model.batch_length):
        found += intake.read(pictures[part])
        held = sum(crop.nbytes for regions in found for crop in crops_in(regions))
        if (end := min(part.stop, len(pictures))) == len(pictures) or held > _HELD_BYTES:
            own = pictures[end - len(found) : end]
            answers += with_sources(model.answer(found, top, with_features=is_tracked), found, own)
            found = []
    return answers


def predict_files(
    model: Pipeline, inputs: PathLike | Iterable[PathLike], *, top: int = 1, every: float = EVERY
) -> Iterator[Answer]:
    """`identify` for image files, video files and folders of them, in batches.

    A video is looked at once in ``every`` seconds, and its answers have a ``time``. A model of
    people names each face from its whole ``track``, as `Tracker` links them. Damaged
    frames are passed over with a note. A bad file gives an error answer, after any frames that
    could be read.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "texture")
    >>> {answer.label for answer in el.predict_files(model, [sample_folder / "test/grass"])}
    {'grass'}
    """
    check_whole("top", top, 1)
    model = Model.of(model)
    length = (model.head.answers_at_once if model.has_head else 32) * count_jobs()
    reading = every, model.intake().colour, model.mapper.to_answer if model.mapper else None
    answers = over_media("Predicting", _answer_batch, (model, top), length, inputs, *reading)
    yield from _by_track(model, answers) if has_shipped_embedding(model) else answers
