"""One self-contained page that shows who is in each group."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape

from eigenlens._parallel import map_parallel
from eigenlens._progress import counted, progress
from eigenlens.io._read import read_colour
from eigenlens.ops._arrays import spread_sample
from eigenlens.report._html import html_page
from eigenlens.tasks._sort import SortedFace

_SIDE = 80
_MOST_A_GROUP, _MOST_IN_ALL = 200, 5000  # which keeps the page near 15 MB


def _thumbnails(faces: list[SortedFace]) -> Iterator[tuple[SortedFace, str]]:
    """Of faces in one photo."""
    picture = read_colour(faces[0].path)
    for face in faces:
        x, y, width, height = face.box or (0, 0, *picture.size)
        left, top, reach = x + width / 2, y + height / 2, 0.65 * max(width, height)
        part = picture.crop((left - reach, top - reach, left + reach, top + reach))
        part.resize((_SIDE, _SIDE)).save(file := io.BytesIO(), "JPEG", quality=80, comment=b"")
        source, name = base64.b64encode(file.getvalue()).decode(), escape(face.path)
        yield face, f'<img src="data:image/jpeg;base64,{source}" alt="{name}" title="{name}">'


def contact_sheet(albums: dict[str, list[SortedFace]], alone: Sequence[SortedFace]) -> str:
    progress("Drawing the contact sheet")
    each = min(max(_MOST_IN_ALL // (len(albums) + 1), 1), _MOST_A_GROUP)
    sections = [(name, faces, each) for name, faces in albums.items()]
    sections += [("Seen once, and not copied", list(alone), _MOST_A_GROUP)] * bool(alone)
    shown = [[faces[i] for i in spread_sample(len(faces), most)] for _, faces, most in sections]
    by_photo = defaultdict(list)
    for face in (face for faces in shown for face in faces):
        by_photo[face.path].append(face)
    drawn = map_parallel(lambda faces: list(_thumbnails(faces)), list(by_photo.values()))
    pictures = dict(pair for pairs in drawn for pair in pairs)
    body = ["<h1>People</h1>", "<p>Rename a person's folder to their name, and train on these.</p>"]
    for (name, faces, _), some in zip(sections, shown, strict=True):
        count = counted(len(faces), "face") + f", {len(some)} shown" * (len(some) < len(faces))
        body.append(f"<h2>{escape(name)} <small>{count}</small></h2>")
        body.append(f'<div class="faces">{"".join(pictures[face] for face in some)}</div>')
    body.append("<footer>This file holds pictures of faces: share it with care.</footer>")
    return html_page("People", "\n".join(body))
