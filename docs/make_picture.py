"""Draws the README's picture from NASA's public-domain portrait, which scikit-image ships."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image
from skimage import data

import eigenlens as el
from eigenlens.tasks._evidence import evidence_colours

colour = Image.fromarray(data.astronaut()[:300, 100:340])
others = [np.kron(face, np.ones((4, 4))) for face in np.uint8(255 * data.lfw_subset()[:4])]
model = el.recipe("faces", detect=True)
model.fit([np.asarray(colour.convert("L")), *np.uint8(others)], ["astronaut", *map(str, range(4))])

probe = colour.rotate(12, Image.Resampling.BICUBIC).crop((24, 30, 216, 270))
answer = el.identify(model, np.asarray(probe.convert("L")))[0]
figure = Figure((8, 2.8), layout="constrained")
found, aligned, codes, evidence = figure.subplots(1, 4)
found.imshow(probe)
found.add_patch(Rectangle(answer.box[:2], *answer.box[2:], fill=False, color="#19c37d", lw=2))
found.scatter(*(answer.landmarks - 0.5).T, s=1.5, color="#ffd400")
aligned.imshow(answer.crop, cmap="gray", interpolation="bicubic")
codes.imshow(el.FaceEmbedding().code_images(answer.crop)[0][1], cmap="gray")
evidence.imshow(answer.crop, cmap="gray", interpolation="bicubic")
evidence.imshow(evidence_colours(el.evidence_map(model, answer)), interpolation="bicubic")
titles = "Found", "Aligned", "Local patterns", f'Why "{answer.label}"'
for axes, title in zip(figure.axes, titles, strict=True):
    axes.set_title(title)
    axes.set_axis_off()
figure.savefig(Path(__file__).with_name("overview.jpg"), dpi=110, pil_kwargs={"quality": 88})
