"""Image files, read through the steps that shrink each one as soon as it is decoded."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from eigenlens._errors import InputError
from eigenlens._parallel import map_parallel
from eigenlens._types import Array, Size
from eigenlens.faces._crop import FaceCrop
from eigenlens.faces._quality import fault_of
from eigenlens.io._read import read_image
from eigenlens.ops.pixels._resize import fit_within, resize
from eigenlens.steps.preprocess._resize import Resize


class Remark(NamedTuple):
    """Something to say about one file. Only a doubtful one still gives an image."""

    kind: Literal["unreadable", "no face", "doubtful"]
    text: str


def decoding_size(first_step: Any) -> Size | None:
    """How much of an image a model needs: twice its size, so that the decoder leaves no mark."""
    return (2 * max(first_step.size_),) * 2 if isinstance(first_step, Resize) else None


@dataclass(frozen=True)
class Files:
    paths: Array
    intake: tuple[Any, ...] = ()  # fitted `FaceCrop` and `Resize` steps
    careful: bool = False  # whether to remark on pictures that cannot show a face
    folder: Path = field(default_factory=Path.cwd)  # what relative paths start from, on workers too

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, indices: Any) -> "Files":
        return replace(self, paths=self.paths[indices])

    def decode(self, path: str, shrink_to: Size | None) -> Array:
        here = self.folder == Path.cwd()
        return read_image(path if here else self.folder / path, shrink_to=shrink_to)

    def read(self, longest: int | None = None) -> list[tuple[Array | None, Remark | None]]:
        """Each file's image, or the reason that it has none. ``longest`` bounds its sides."""
        shrink_to = decoding_size(self.intake[0]) if self.intake else None
        if longest and not self.intake:
            shrink_to = longest, longest

        def read_one(path: str) -> tuple[Array | None, Remark | None]:
            try:
                image, remark = self.decode(path, shrink_to), None
            except InputError as error:
                return None, Remark("unreadable", str(error))
            if self.careful and (fault := fault_of(image)):
                remark = Remark("doubtful", f"{path}: the picture is {fault}")
            for step in self.intake:
                if not isinstance(step, FaceCrop):
                    image = step.resize_image(image)
                elif faces := step.find(image, main_only=True):
                    image = faces[0].crop
                    remark = (
                        Remark("doubtful", f"{path}: {faces[0].doubt}")
                        if faces[0].doubt
                        else remark
                    )
                else:
                    return None, Remark("no face", path)
            return resize(image, fit_within(image.shape, longest)) if longest else image, remark

        return map_parallel(read_one, self.paths.tolist())

    def images(self) -> list[Array]:
        """The images of files that were read well before."""
        images = []
        for image, remark in self.read():
            if image is None:
                raise InputError(f"A file changed during the job. {remark.text if remark else ''}")
            images.append(image)
        return images
