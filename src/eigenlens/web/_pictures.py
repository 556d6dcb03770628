"""Pictures for the page, as data URLs."""

import base64
import io

from PIL import Image

from eigenlens._types import Array
from eigenlens.io._read import read_colour
from eigenlens.model._model import Model
from eigenlens.ops.pixels._depth import without_stuck_pixels
from eigenlens.ops.pixels._grey import normalize
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize, resize_picture
from eigenlens.tasks._evidence import evidence_colours, evidence_map

_LONGEST = 1024


def _data_url(picture: Image.Image, format: str) -> str:
    picture.info.clear()
    picture.save(file := io.BytesIO(), format, quality=88)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"


def picture_as_seen(data: bytes) -> str:
    """Browsers show fewer formats than we read, and do not all turn a picture as we do."""
    picture = read_colour(io.BytesIO(data), shrink_to=(_LONGEST // 2, _LONGEST // 2))
    return _data_url(resize_picture(picture, fit_within(picture.size[::-1], _LONGEST)), "jpeg")


def evidence_picture(model: Model, crop: Array) -> str:
    size = fit_within(crop.shape, 256)
    small = resize(without_stuck_pixels(crop), size)
    grey = Image.fromarray(cast_pixels(255 * normalize(small[None], "range")[0], "uint8"))
    overlay = Image.fromarray(evidence_colours(resize(evidence_map(model, crop), size)))
    return _data_url(Image.alpha_composite(grey.convert("RGBA"), overlay), "png")
