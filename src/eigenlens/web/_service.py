"""What the API does, for a model file that may change under it."""

import base64
import io
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import eigenlens as el
from eigenlens._answer import Answer
from eigenlens._files import PathLike, file_error, lock_for, without_roots
from eigenlens._messages import InputError, Listener, listen
from eigenlens.faces._crop import embeddings_for, labels_are_people, trained_without_faces
from eigenlens.faces._descriptors import N_VALUES
from eigenlens.faces._gallery import EmbeddingGallery
from eigenlens.faces._subjects import stray_faces
from eigenlens.io._read import decode_picture, read_colour
from eigenlens.model._intake import Region
from eigenlens.model._model import Model
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.pixels._grey import normalize
from eigenlens.ops.pixels._picture import Picture
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize, resize_picture
from eigenlens.recipes._blueprint import with_min_face
from eigenlens.recipes._recipes import face_describer
from eigenlens.store._file import check_model_target, edit, load, model_file, save
from eigenlens.surfaces._segmentation import Segmentation
from eigenlens.tasks._add import add
from eigenlens.tasks._evidence import evidence_colours, evidence_map
from eigenlens.tasks._identify import identify
from eigenlens.tasks._remove import WouldBeEmptyError, remove
from eigenlens.tasks._rename import WouldMergeError, rename
from eigenlens.web._schema import Enrolment, Faces, Question, Removal, Renaming

NOBODY = ""  # which no user's label can be
_LONGEST, _MAP_SIDE = 1024, 384
_EXPLAINED = 8  # faces of one photo; each costs fifty predictions
NO_FILE = "none"

Precondition = Callable[[str], None]
"""Raises unless an edit may go on at this revision. It is called under the file's lock."""


def empty_gallery() -> Model:
    """A gallery needs a row, so this has one of `NOBODY`, which resembles no face."""
    gallery = EmbeddingGallery(shipped_statistics=True)
    gallery.fit(np.zeros((1, N_VALUES), np.float32), np.array([NOBODY], object))
    return Model([*face_describer(el.FaceEmbedding()).steps, ("classify", gallery)], recipe="faces")


@contextmanager
def edit_or_start(path: PathLike) -> Iterator[Model]:
    """As `edit`. If there is no such file, the block must enrol someone, and then there is."""
    if not Path(path).exists():
        check_model_target(path)
        with lock_for(path):
            if not Path(path).exists():
                yield (model := empty_gallery())
                assert model.gallery
                model.gallery.edit(~model.gallery.rows_of(NOBODY))
                save(model, path)
                return
    with edit(path) as loaded:
        yield Model.of(loaded)


def _data_url(picture: Image.Image, format: str) -> str:
    picture.info.clear()
    picture.save(file := io.BytesIO(), format, quality=88)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"


def _upright_picture(data: bytes) -> str:
    """Browsers show fewer formats than we read, and do not all turn a picture as we do."""
    picture = read_colour(data, shrink_to=(_LONGEST // 2, _LONGEST // 2))
    return _data_url(resize_picture(picture, fit_within(picture.size[::-1], _LONGEST)), "jpeg")


def _evidence_picture(model: Model, answer: Answer) -> str:
    assert answer.crop is not None
    size = fit_within(answer.crop.shape, _MAP_SIDE)
    small = resize(Picture.of(answer.crop).grey().without_stuck_pixels().pixels, size)
    grey = Image.fromarray(cast_pixels(255 * normalize(small[None], "range")[0], "uint8"))
    overlay = Image.fromarray(evidence_colours(resize(evidence_map(model, answer), size)))
    return _data_url(Image.alpha_composite(grey.convert("RGBA"), overlay), "png")


def _embedding(model: Model, answer: Answer) -> str:
    assert answer.crop is not None
    (own,) = embeddings_for(model, [answer.crop], [answer.features])
    return base64.b64encode(np.rint(own * (127 / abs(own).max())).astype(np.int8).data).decode()


def find_strays(asked: Faces) -> dict[str, Any]:
    rows = np.frombuffer(b"".join(asked.embeddings), np.int8).reshape(-1, N_VALUES)
    return {"strays": stray_faces(unit_rows(rows)).tolist()}


class ConfirmationNeededError(Exception):
    """An edit waits for a yes to these warnings."""


def _of_upload(text: str) -> str:
    """The reader's messages begin with a file's name, which an upload lacks."""
    text = re.sub(r"^The image: (?=is |has |holds )", "This file ", text)
    return re.sub(r"^The image: (.)", lambda match: match[1].upper(), text)


class _Collector(Listener):
    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        if (text := _of_upload(text)) not in self.notes:
            self.notes.append(text)

    def to_json(self) -> dict[str, Any]:
        return {"warnings": self.notes} if self.notes else {}


def _without_places(model: Model) -> Model:
    """A model in format 1 may name its photos by absolute paths."""
    if gallery := model.gallery:
        gallery.sources_ = without_roots(gallery.sources_)
    return model


def _count_photos(model: Model) -> int:
    return len(model.gallery.gallery_) if model.gallery else 0


class Service:
    """Edits work on a fresh copy of the file, so a prediction never sees half of one."""

    def __init__(self, path: Path, min_face: int | None = None) -> None:
        self.path, self.min_face = path, min_face
        self._loading = threading.Lock()
        self._loaded: tuple[str, Model] | None = None

    @contextmanager
    def _answering(self) -> Iterator[_Collector]:
        """Notes name people, so they go to whoever asked, and never to the terminal."""
        try:
            with listen(collector := _Collector()):
                yield collector
        except OSError as error:  # such as a lock that may not be opened
            raise file_error(self.path.name, error) from None
        except InputError as error:
            text = str(error).replace(f"{self.path}:", f"{self.path.name}:")
            raise InputError(_of_upload(text)) from None

    def revision(self) -> str:
        """Letters, digits and underscores, which change whenever the file does."""
        try:
            status = Path(model_file(self.path)).stat()
        except FileNotFoundError:
            return NO_FILE
        except OSError as error:
            raise file_error(self.path.name, error) from None
        return f"{status.st_ino:x}_{status.st_mtime_ns:x}_{status.st_size:x}"

    def is_new(self) -> bool:
        return self.revision() == NO_FILE

    def model(self) -> Model:
        """The model as it is on disk now: the command line may have edited it."""
        with self._loading:
            revision = self.revision()
            if self._loaded is None or self._loaded[0] != revision:
                model = empty_gallery() if revision == NO_FILE else Model.of(load(self.path))
                self._loaded = revision, with_min_face(_without_places(model), self.min_face)
            return self._loaded[1]

    def warm_up(self) -> None:
        """Load or compile every kernel that an answer needs, so that the first one is quick."""
        if self.is_new():
            check_model_target(self.path)
        model, image = self.model(), np.random.default_rng(0).integers(0, 256, (160, 160), np.uint8)
        with suppress(InputError):  # a user's own pipeline may take pictures of one size only
            identify(model, image)
            model.answer([[Region(model.intake().whole(Picture.of(image)))]])

    def describe(self) -> dict[str, Any]:
        with self._answering():
            model = self.model()
        labels = model.head.classes_.tolist()
        photos: dict[Any, list[str]] = {label: [] for label in labels}
        if gallery := model.gallery:
            for code, source in zip(gallery.gallery_classes_, gallery.sources_, strict=True):
                photos[labels[code]].append(source)
        if is_new := self.is_new():
            photos.pop(NOBODY, None)
        return {
            "name": self.path.name,
            "recipe": model.recipe,
            "task": model.task,
            "faces": bool(model.finder) and not trained_without_faces(model),
            "answers_unknown": model.answers_unknown,
            "score": model.head.score_kind,
            "editable": bool(gallery and gallery.editable),
            "people": labels_are_people(model),
            "saved": not is_new,
            "labels": [{"label": label, "photos": sources} for label, sources in photos.items()],
        }

    def predict(self, data: bytes, asked: Question) -> dict[str, Any]:
        with self._answering() as said:
            is_new, model = self.is_new(), self.model()
            decoded = decode_picture(data, (intake := model.intake(answering=True)).colour)
            given = model.answer([intake.regions(decoded)], asked.top, with_features=True)
            answers, explained = [], [asked.face - 1] if asked.face else range(_EXPLAINED)
            for index, answer in enumerate(given):
                if is_new and answer.candidates and answer.candidates[0].label == NOBODY:
                    reason = answer.reason or "stranger"
                    answer = replace(answer, label=None, reason=reason, candidates=[])
                answers.append(answer.to_json())
                is_decided = answer.reason in (None, "stranger")  # by its scores
                if asked.embedding and is_decided and labels_are_people(model):
                    answers[-1]["embedding"] = _embedding(model, answer)
                if isinstance(answer, Segmentation):
                    tints = (f"#{bytes(own).hex()}" for own in answer.legend.tints)
                    answers[-1]["colours"] = dict(zip(answer.legend.names, tints, strict=True))
                if asked.evidence and model.mapper:
                    if (overlay := answer.overlay(fit_within(decoded.size, _LONGEST))) is not None:
                        answers[-1]["map"] = _data_url(Image.fromarray(overlay), "png")
                elif asked.evidence and is_decided and answer.candidates and index in explained:
                    answers[-1]["evidence"] = _evidence_picture(model, answer)
            picture = {"picture": _upright_picture(data)} if asked.picture else {}
        height, width = decoded.size
        return {"answers": answers, "width": width, "height": height} | picture | said.to_json()

    def enrol(self, data: bytes, asked: Enrolment, check: Precondition) -> dict[str, Any]:
        with self._answering() as reading:
            decoded = decode_picture(data, self.model().intake().colour)
        with self._answering() as saving, edit_or_start(self.path) as model:
            check(self.revision())
            before = _count_photos(model)
            with listen(doubts := _Collector()):
                count = add(
                    _without_places(model),
                    asked.label,
                    [decoded],
                    names=[asked.name],
                    min_face=self.min_face,
                    face=asked.face,
                    move=asked.move,
                )
            # A move adds nothing if the label has the photo already, but it still takes one away.
            if asked.ask and doubts.notes and (count or _count_photos(model) < before):
                raise ConfirmationNeededError(*doubts.notes)
        saving.notes[:0] = reading.notes + doubts.notes
        return {"photos": count} | saving.to_json()

    def rename(self, asked: Renaming, check: Precondition) -> dict[str, Any]:
        with self._answering() as said, edit(self.path) as model:
            check(self.revision())
            try:
                count = rename(model, asked.label, asked.to, merge=asked.merge)
            except WouldMergeError as error:
                raise ConfirmationNeededError(error.question) from None
            if asked.ask and said.notes:
                raise ConfirmationNeededError(*said.notes)
        return {"photos": count} | said.to_json()

    def remove(self, asked: Removal, check: Precondition) -> dict[str, Any]:
        photos = [] if asked.photo is None else [asked.photo]
        with self._answering() as said:
            try:
                with edit(self.path) as model:
                    check(revision := self.revision())
                    model = _without_places(Model.of(model))
                    count = remove(model, asked.label, photos, exact=True)
            except WouldBeEmptyError as error:
                with lock_for(self.path):
                    # The gallery that takes its place must be of the same kind.
                    restarts = asked.last and Model.of(model).recipe == "faces"
                    if not (restarts and self.revision() == revision):
                        raise
                    self.path.resolve().unlink()
                count = error.count
        return {"photos": count} | said.to_json()
