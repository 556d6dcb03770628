"""Finds the label image of each picture, and reads its numbers as they are stored."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from eigenlens._files import PathLike
from eigenlens._messages import InputError, MissingFileError, first_few
from eigenlens._types import Array
from eigenlens.io._find import find_images
from eigenlens.io._open import Jpeg, open_picture
from eigenlens.io._pictures import Pictures
from eigenlens.io._read import orientation_of, pages_in, upright

_FORMAT = re.compile(r"\.(ome|tiff?|png|jpe?g)(?![a-z])")  # as in a.ome.tif, or a.tif_mask.png
_SUFFIX = re.compile(r"[-_. ](cp_)?(masks?|labels?|lbl|seg|segmentation|gt)$")


def _stem(path: Path) -> str:
    return _FORMAT.sub("", path.stem.casefold())


def read_labels(path: PathLike, page: int | None = None) -> Array:
    with open_picture(path, page) as opened:
        if opened.picture is None:
            from eigenlens.io._tiff import stored_values

            values, orientation = stored_values(opened)
        elif isinstance(opened.picture, Jpeg):
            raise InputError(f"{path}: JPEG blurs a mask's numbers. Save it as PNG or TIFF.")
        else:
            values, orientation = np.asarray(opened.picture), orientation_of(opened.picture)
    if values.ndim == 3 and values.shape[2] in (3, 4) and not np.ptp(values[..., :3], 2).any():
        values = values[..., 0]  # grey that was saved as colour
    if values.ndim != 2:
        raise InputError(
            f"{path}: expected one channel of region numbers, got colours. If it is a stack of "
            "three or four planes, save it with photometric='minisblack'."
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{path}: has values below 0 or NaN. Give the background the number 0.")
    if values.dtype.kind == "f" and (values % 1).any():
        raise InputError(f"{path}: expected the whole numbers of regions, got fractions.")
    values = np.asarray(upright(values, orientation))
    return values if values.dtype.kind in "ui" else values.astype(np.int64)


class Masks:
    """The label images in a folder, which may lie among the pictures."""

    def __init__(self, folder: PathLike, paths: Array) -> None:
        self.folder, root = folder, Path(folder).absolute()
        if not root.exists():
            raise MissingFileError(f"{folder}: expected a folder of masks.")
        files, pictures = list(map(Path, find_images(root))), [Path(p).absolute() for p in paths]
        root = root if root.is_dir() else root.parent
        real = {path: path.parent.resolve() / path.name for path in (*files, *pictures)}
        if {real[picture] for picture in pictures} <= {real[file] for file in files}:
            # A picture may itself be named as a mask is, such as "bottle_label".
            stems = set(map(_stem, pictures))
            files = [
                f for f in files if _SUFFIX.sub("", _stem(f)) in stems and _SUFFIX.search(_stem(f))
            ]
        taken = {real[file] for file in files}
        self.is_picture = np.array([real[picture] not in taken for picture in pictures])
        if not self.is_picture.any():
            raise InputError(f"{folder}: found only masks, and no pictures for them.")
        named = defaultdict(list)
        for file in files:
            for stem in {_stem(file), _SUFFIX.sub("", _stem(file))}:
                named[stem].append(file.relative_to(root))
        self.files: dict[str, Path] = {}
        owners: dict[Path, str] = {}
        for path in paths[self.is_picture]:
            # A mask in a subfolder is for a picture in one of the same name.
            picture = Path(path).absolute()
            own = [
                f
                for f in named[_stem(picture)]
                if picture.parts[-len(f.parts) : -1] == f.parts[:-1]
            ]
            if len(own) > 1:
                raise InputError(f"{path}: has several masks in {folder}: {first_few(own)}.")
            if own:
                file = self.files[path] = root / own[0]
                if (other := owners.setdefault(file, path)) != path:
                    raise InputError(f"{file}: is named for both {other} and {path}. Rename one.")
        self.pages = {path: (pages_in(path), pages_in(file)) for path, file in self.files.items()}

    def read(self, pictures: Pictures, index: int, shape: tuple[int, ...]) -> Array:
        """A stack has a page of labels for each of its own, or one for all."""
        if not (file := self.files.get(path := pictures.paths[index])):
            stem = Path(path).stem
            raise MissingFileError(f"{path}: {self.folder} has no mask {stem} or {stem}_mask.")
        own, pages = self.pages[path]
        if len(pages) not in (1, len(own)):
            raise InputError(f"{file}: has {len(pages)} pages, but {path} has {len(own)}.")
        page = pages[own.index(pictures.page(index))] if len(pages) > 1 else None
        if (labels := read_labels(file, page)).shape != shape:
            got, wanted = (" x ".join(map(str, sides)) for sides in (labels.shape, shape))
            raise InputError(
                f"{file}: is {got}, but its picture {path} is {wanted} (height x width)."
            )
        return labels
