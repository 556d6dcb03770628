"""Draws the README's picture of a face, and the tutorials' pictures.

    python docs/make_picture.py              # all of them
    python docs/make_picture.py segment.jpg  # or those that you name

The chart orl.png is drawn only if EIGENLENS_DATA names the folder of real image sets.
The README's pictures of surfaces are drawn by tests/products.py.
"""

import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import samples
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image
from skimage import data

import eigenlens as el
from eigenlens.report._annotate import annotated
from eigenlens.tasks._evidence import evidence_colours

DOCS = Path(__file__).resolve().parent


def show(axes, picture, title=None, **style):
    axes.imshow(picture, **{"cmap": "gray"} | style)
    axes.set_title(title, fontsize=11)
    axes.set_axis_off()


def marked(model, path):
    """What --annotate writes."""
    return annotated(str(path), el.identify(model, path))


def overview():
    colour = Image.fromarray(data.astronaut()[:300, 100:340])
    others = [np.kron(face, np.ones((4, 4))) for face in np.uint8(255 * data.lfw_subset()[:4])]
    model = el.recipe("faces", detect=True)
    model.fit([np.asarray(colour.convert("L")), *np.uint8(others)], ["Eileen Collins", *"0123"])
    probe = colour.rotate(12, Image.Resampling.BICUBIC).crop((24, 30, 216, 270))
    answer = el.identify(model, np.asarray(probe.convert("L")))[0]

    figure = Figure((8, 2.7), layout="constrained")
    found, aligned, codes, evidence = figure.subplots(1, 4)
    show(found, probe, "Found")
    found.add_patch(Rectangle(answer.box[:2], *answer.box[2:], fill=False, color="#19c37d", lw=2))
    found.scatter(*(answer.landmarks - 0.5).T, s=1.5, color="#ffd400")
    show(aligned, answer.crop, "Aligned", interpolation="bicubic")
    show(codes, el.FaceEmbedding().code_images(answer.crop)[0][1], "Local patterns")
    show(evidence, answer.crop, f'Why "{answer.label}"', interpolation="bicubic")
    evidence.imshow(evidence_colours(el.evidence_map(model, answer)), interpolation="bicubic")
    return figure


def name_people():
    samples.write_people(Path())
    figure, model = Figure((8, 2.9), layout="constrained"), el.train("people")
    before, after = figure.subplots(1, 2)
    show(before, marked(model, "new/together.jpg"), "After train")
    el.add(model, "Grace Hopper", ["hopper.jpg"])
    show(after, marked(model, "new/together.jpg"), "After add")
    return figure


def sort_a_library():
    samples.write_library(Path())
    figure, faces = Figure((8, 3.5), layout="constrained"), el.sort_faces("photos")
    for row, group in zip(figure.subfigures(2), ["person-1", "person-2"], strict=True):
        row.supylabel(group, fontweight="bold")
        places = row.add_gridspec(1, 4)
        for index, face in enumerate(face for face in faces if face.group == group):
            show(
                axes := row.add_subplot(places[index]), Image.open(face.path), Path(face.path).name
            )
            axes.add_patch(
                Rectangle(face.box[:2], *face.box[2:], fill=False, color="#19c37d", lw=2)
            )
    return figure


def classify_surfaces():
    samples.write_surfaces(Path())
    figure = Figure((7, 5), layout="constrained")
    rows = figure.subplots(3, 3, width_ratios=[1, 1, 2])
    for (photo, codes, counts), name in zip(rows, ["brick", "grass", "gravel"], strict=True):
        tile = el.read_image(f"train/{name}/0.png")
        show(photo, tile, name)
        show(codes, el.lbp(tile, mapping="riu2"), "Kinds of code", cmap="viridis", vmin=0, vmax=9)
        colours = codes.images[0].to_rgba(np.arange(10))
        counts.bar(range(10), el.lbp_histograms(tile, mapping="riu2"), color=colours)
        counts.set(xticks=range(10), ylim=(0, 0.25), ylabel="Share of pixels")
    counts.set_xlabel("Kind of code")
    return figure


def find_defects():
    samples.write_parts(Path("parts"))
    figure, model = Figure((7, 3.8), layout="constrained"), el.train("parts/train/good")
    names = ["good/0.png", "scratch/0.png", "scratch/2.png", "scratch/3.png"]
    for (above, below), name in zip(figure.subplots(2, 4).T, names, strict=True):
        show(above, Image.open(f"parts/test/{name}"), name, vmin=0, vmax=255)
        show(below, marked(model, f"parts/test/{name}"))
    return figure


def segment():
    samples.write_coins(Path("coins"))
    figure, model = Figure((8, 2.1), layout="constrained"), el.train("coins/train")
    taught, answered = figure.subplots(1, 2)
    mask = np.asarray(Image.open("coins/train/masks/coins.png"))
    show(taught, Image.open("coins/train/images/coins.png"), "Scribbles on the top half")
    taught.imshow(np.uint8([[0, 0, 0, 0], [230, 159, 0, 255], [0, 160, 255, 255]])[mask])
    show(answered, marked(model, "coins/test/images/coins.png"), "The answer for the bottom half")
    return figure


def lbp_pca_svm():
    face = samples.portrait("hopper").crop((60, 40, 190, 170))
    (even,) = el.Equalize().fit_transform([np.asarray(face.convert("L").resize((64, 64)))])
    figure = Figure((8, 2.2), layout="constrained")
    photo, small, codes, counts = figure.subplots(1, 4)
    show(photo, face, "A face")
    show(small, even, "Grey, small and even")
    show(codes, el.lbp(even), "LBP codes", extent=(0, 4, 0, 4))
    codes.hlines([1, 2, 3], 0, 4, "#ff6e00")
    codes.vlines([1, 2, 3], 0, 4, "#ff6e00")
    counts.stairs(np.bincount(el.lbp(even).ravel(), minlength=256), fill=True)
    counts.set_title("Count of each code", fontsize=11)
    return figure


def orl():
    for part in "train", "test":
        shutil.copytree(Path(os.environ["EIGENLENS_DATA"], "orl", part), "orl", dirs_exist_ok=True)
    splits = [el.Split("first", count) for count in (1, 3, 5)]
    sweep = {"twodpca.n_components": [2, 4, 6, 8, 10]}
    return el.plots.sweep(el.evaluate("orl", ["2dpca"], split=splits, sweep=sweep))


PICTURES = {
    "overview.jpg": overview,
    "tutorials/name-people.jpg": name_people,
    "tutorials/sort-a-library.jpg": sort_a_library,
    "tutorials/classify-surfaces.jpg": classify_surfaces,
    "tutorials/find-defects.jpg": find_defects,
    "tutorials/segment.jpg": segment,
    "tutorials/lbp-pca-svm.jpg": lbp_pca_svm,
} | ({"tutorials/orl.png": orl} if "EIGENLENS_DATA" in os.environ else {})

if __name__ == "__main__":
    for name, draw in PICTURES.items():
        if Path(name).name in sys.argv[1:] or not sys.argv[1:]:
            with TemporaryDirectory() as folder, chdir(folder):
                draw().savefig(DOCS / name, dpi=110, pil_kwargs={"quality": 85})
