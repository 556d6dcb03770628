"""Works out what the person who painted some masks meant by each value."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from eigenlens._messages import InputError, first_few
from eigenlens._types import Array
from eigenlens.surfaces._dense import blur
from eigenlens.surfaces._painted import CLEAR, GREYS, MOST_LABELS, Legend, Mask

type Parts = Sequence[tuple[Array, Array]]
"""Some pictures, each with its mask's keys: numbers or colours."""

_WHITES = {"numbers": (1, 255, 65535), "palette": (0xFFFFFF,), "colours": (0xFFFFFF,)}
_VOID = 255, 0xE0E0C0  # the number and the colour of Pascal VOC's unlabelled borders
_MOST_KINDS, _FEWEST_COUNTED = 20, 4  # of numbers: more must count objects, and fewer cannot
_STEEPER = 1.3
_SPARSE = 0.5  # the least share of a mask that scribbles leave blank
_SAMPLE, _NEAR = 400, 20
# The colours of Okabe and Ito, which the colour-blind can tell apart, and a few more.
_SHOWN = [0xE69F00, 0x56B4E9, 0x009E73, 0xF0E442, 0x0072B2, 0xD55E00, 0xCC79A7, 0x7F3FBF, 0x8C564B]


def _form_of(masks: Sequence[Mask]) -> tuple[str, dict[int, int]]:
    """With the number of each colour, if there are palettes and they agree."""
    pairs = {
        pair
        for mask in masks
        if mask.palette is not None
        for pair in zip(mask.in_form("colours").tolist(), mask.values.tolist(), strict=True)
    }
    forms = {mask.form for mask in masks if mask.values.max() > 0}  # an empty mask says nothing
    if forms <= {"numbers"}:
        return "numbers", {}
    agree = forms == {"palette"} and len(dict(pairs)) == len(pairs) == len({n for _, n in pairs})
    return ("palette", dict(pairs)) if agree else ("colours", {})


def _follows_edges(key: int, paper: int, parts: Parts) -> bool:
    """An object's outline lies where its picture is steeper than a little way off.

    A scribble's seldom does.
    """
    bands: tuple[list[Array], list[Array]] = [], []
    for pixels, keys in parts:
        slopes = np.abs(np.gradient(blur(pixels, 1.5), axis=(0, 1))).sum((0, 3))
        on, near = (
            ndimage.maximum_filter(keys == key, n) & ndimage.maximum_filter(keys == paper, n)
            for n in (3, 17)
        )
        for band, own in zip(bands, (on, near & ~on), strict=True):
            band.append(slopes[own])
    on, beside = map(np.concatenate, bands)
    return not (len(on) and len(beside)) or bool(on.mean() > _STEEPER * beside.mean())


def _looks(pixels: Array) -> Array:
    """Each pixel's colour, and how rough it is there down and across, at two scales."""
    grey = pixels.mean(2)
    slopes = [
        np.abs(np.gradient(own, axis=axis)) for own in (grey, blur(grey, 2)) for axis in (0, 1)
    ]
    return np.dstack([blur(pixels, 1), np.log(blur(np.dstack(slopes), 4) + 0.1)])


def _explained(labels: Sequence[int], paper: int, parts: Parts) -> float:
    """Roughly how much of the paper looks like the labels. Of a background, almost none does."""
    random, looks = np.random.default_rng(0), [(_looks(pixels), keys) for pixels, keys in parts]

    def sample(key: int, count: int) -> Array:
        rows = np.vstack([own[keys == key] for own, keys in looks])
        return np.asarray(rows[random.choice(len(rows), min(count, len(rows)), replace=False)])

    others, samples, total = sample(paper, 5 * _SAMPLE), [sample(k, _SAMPLE) for k in labels], 0.0
    spread = np.vstack([others, *samples]).std(0) + 1e-3
    for own in (own / spread for own in samples):
        if len(own) <= _NEAR:
            return 1  # it is a click, and not an object
        # The paper's density over the label's, where the label lies, is the label's share of it.
        radii = np.sort(cdist(own, own), 1)[:, _NEAR, None]
        total += np.median((cdist(own, others / spread) <= radii).mean(1)) * len(own) / _NEAR
    return total


def _paper(
    form: str, files: Sequence[dict[int, int]], parts: Parts, keys: Sequence[int], first: int
) -> int:
    """The key that scribbles were drawn on, or `CLEAR` if the masks are no scribbles."""
    shares = {
        key: max(own.get(key, 0) / sum(own.values()) for own in files if len(own) > 1)
        for key in {0, first, *_WHITES[form]} & {*keys} - {1}
    }
    paper = max(shares, key=shares.__getitem__, default=CLEAR)
    parts = [part for part in parts if min(part[1].shape) > 1 and np.ptp(part[1])]
    parts = sorted(parts, key=lambda part: -np.mean(part[1] == paper))[:8]
    labels = sorted({key for _, own in parts for key in np.unique(own).tolist()} - {paper, CLEAR})
    if shares.get(paper, 0) < _SPARSE or not any((own == paper).any() for _, own in parts):
        return CLEAR
    if all(_follows_edges(key, paper, parts) for key in labels[:_MOST_KINDS]):
        return CLEAR
    # The more of a mask is painted, the likelier it is to be complete.
    return (
        paper
        if _explained(labels[:MOST_LABELS], paper, parts) > 0.08 + 1.2 * (1 - shares[paper])
        else CLEAR
    )


def _count_objects(keys: Sequence[int], counts: Counter[int], parts: Parts) -> bool:
    """As Cellpose does: each number is one blob, on a wide background."""
    if 0 not in keys or len(keys) <= _FEWEST_COUNTED:
        return False
    if len(keys) > _MOST_KINDS:
        return True
    blobs = [
        ndimage.label(own == key, np.ones((3, 3)))[1] for _, own in parts[:8] for key in keys[1:]
    ]
    return keys[-1] == len(keys) - 1 and 2 * counts[0] > counts.total() and max(blobs) == 1


def _given_blank(
    unlabelled: int | str, form: str, numbers: dict[int, int], keys: Sequence[int]
) -> int:
    if isinstance(unlabelled, str):
        blank = int(unlabelled[1:], 16)
        blank = blank // GREYS if form == "numbers" and not blank % GREYS else blank
    else:
        colours = {number: colour for colour, number in numbers.items()}
        blank = colours.get(unlabelled, unlabelled * (1 if form == "numbers" else GREYS))
    if blank not in keys:
        raise InputError(f"unlabelled is {unlabelled}, but no mask has that value.")
    return blank


def _describe(legend: Legend, counts: Counter[int], blank: str, are_counted: bool) -> str:
    kind = "background and object" if legend.background is not None else legend.form
    labels = ", ".join(
        f"label {legend.name(value)} has {counts[value]:,}" for value in legend.values.tolist()
    )
    said = (
        f"Read the masks as {kind.replace('palette', 'palette numbers')}. Of the pixels, {labels}."
    )
    if counts[CLEAR]:
        share = counts[CLEAR] / counts.total()
        said += f" The other {share:.1%} are {blank or 'transparent'}, which means unlabelled."
    if blank:
        return f"{said} If it is a label, set segment.unlabelled=none."
    if are_counted:
        return f"{said} If the numbers count no objects, set segment.objects=false."
    return said + " If one of these means unlabelled, set segment.unlabelled to it." * (
        len(legend.values) > 2
    )


def infer_legend(
    surveys: Sequence[tuple[Mask, Array]],
    shown: Sequence[tuple[Array, Mask]],
    unlabelled: int | str,
    objects: bool | str,
) -> tuple[Legend, str]:
    """From every mask's survey, and some pictures with their masks. Says how it read them too."""
    form, numbers = _form_of([mask for mask, _ in surveys])
    files: list[dict[int, int]] = [Counter() for _ in surveys]
    for own, (mask, own_sizes) in zip(files, surveys, strict=True):
        for key, size in zip(mask.in_form(form).tolist(), own_sizes.tolist(), strict=True):
            own[key] += size
    counts: Counter[int] = sum(map(Counter, files), Counter())
    keys, parts = sorted(counts.keys() - {CLEAR}), [(p, mask.in_form(form)) for p, mask in shown]
    first = next((colour for colour, number in numbers.items() if number == 0), 0)
    blank = _VOID[1] if numbers.get(_VOID[1]) == _VOID[0] and unlabelled == "auto" else CLEAR
    if unlabelled not in ("auto", "none"):
        blank = _given_blank(unlabelled, form, numbers, keys)
    elif (
        unlabelled == "auto"
        and blank == CLEAR
        and objects is not True
        and len(keys) > 2
        and max(map(len, files)) > 1
    ):
        blank = _paper(form, files, parts, keys, first)
    keys = [key for key in keys if key != blank]
    painted = [key for key in keys if key != first] or keys
    are_counted = objects == "auto" and form == "numbers" and _count_objects(keys, counts, parts)
    # One program saves white as 255 and another as 1, and a background as black or transparent.
    is_binary = len(painted) == 1 or (form == "numbers" and {*painted} <= {*_WHITES[form]})
    is_binary &= max(map(len, files)) <= 2 and (first in keys or len(keys) == 1)
    background, values = None, {numbers.get(key, key): key for key in keys}
    if objects is True or are_counted or (objects == "auto" and is_binary):
        background = CLEAR if painted == [first] and CLEAR in counts else first
        key = max(painted, default=0)
        value = (numbers.get(key, key) or _WHITES[form][form == "numbers"]) if is_binary else 1
        values = {0: first, value: key}
    ranked = sorted(values)
    colours = [
        _SHOWN[i % len(_SHOWN)] if form == "numbers" else values[v] for i, v in enumerate(ranked)
    ]
    is_deep = any(mask.is_deep for mask, _ in surveys)
    dtype = np.min_scalar_type(max([*ranked, 256 * is_deep]))
    legend = Legend(form, np.array(ranked, dtype), np.array(colours), blank, background)
    sizes: Counter[int] = Counter()
    for mask, own_sizes in surveys:
        for label, size in zip(legend.read(mask).tolist(), own_sizes.tolist(), strict=True):
            sizes[label] += size
    if not 2 <= len(found := [legend.name(v) for v in ranked if sizes[v]]) <= MOST_LABELS:
        held = first_few(found) or "none"
        raise InputError(f"The masks must hold from 2 to {MOST_LABELS} labels, and hold: {held}.")
    said = "" if blank == CLEAR else legend.name(numbers.get(blank, blank))
    return legend, _describe(legend, sizes, said, are_counted)
