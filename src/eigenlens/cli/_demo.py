"""The command ``demo``."""

import tempfile
from dataclasses import replace
from pathlib import Path

import eigenlens as el
from eigenlens.cli import _options as options
from eigenlens.cli._console import print_table, running
from eigenlens.cli._faces import verdict
from eigenlens.cli._predict import print_answer, print_face, print_inspection

_NEXT_STEPS = """
With your own photos, and no training:

  eigenlens predict builtin:gender photo.jpg
  eigenlens verify photo.jpg other.jpg
  eigenlens sort photos -o people

To learn names or any other labels, put your images in one subfolder for each label:

  eigenlens evaluate photos --report report.html
  eigenlens train photos -o photos.eigenlens
  eigenlens predict photos.eigenlens new.jpg

To find defects, all that you need is a folder of good parts:

  eigenlens train good-parts -o parts.eigenlens
  eigenlens predict parts.eigenlens new-parts --annotate marked"""


def _show_portraits(root: Path) -> None:
    from eigenlens.cli._samples import write_portraits

    first, copy, other = write_portraits(root / "portraits")
    print("Find the face. The detector, like the next two models, ships trained:")
    print_face(replace(el.find_faces(first)[0], path=str(first)))
    print("\nPerceived gender:")
    print_answer(next(el.predict_files(el.load("builtin:gender"), [first])), "probability")
    print(f"\nIs {first.name} the person in {copy.name}, a changed copy?")
    print(verdict(el.verify(first, copy)))
    print(f"\nEnrol {first.name} as Grace Hopper, and recognise:")
    model = el.recipe("faces").fit([first], ["Grace Hopper"])
    for answer in el.predict_files(model, [copy, other]):
        print_answer(answer, model.head.score_kind)


def _show_defects(root: Path) -> None:
    from eigenlens.cli._samples import write_parts
    from eigenlens.report._annotate import write_annotated

    write_parts(parts := root / "parts")
    model = el.train(parts, "defects")
    good, flawed = el.predict_files(model, sorted(parts.glob("test/*/0.png")))
    print("\nLearn drawings of good cloth, and find a pulled thread in another:")
    print_inspection(good)
    print_inspection(flawed)
    write_annotated(str(flawed.path), [flawed], root)
    print(f"\nIts map and its box: {root / '0.jpg'}")


def demo(jobs: int | None = options.JOBS) -> None:
    """Recognise, train and evaluate on real images that come with our dependencies."""
    with running(jobs) as reporter:
        from eigenlens.cli._samples import write_digits, write_textures
        from eigenlens.evaluation._tables import comparison, overview

        root = Path(tempfile.mkdtemp(prefix="eigenlens-demo-"))
        _show_portraits(root)
        write_digits(root / "digits")
        write_textures(root / "textures")
        for name, heading, recipes in (
            ("digits", "Which digit?", ["2dpca", "lbp-pca-svm"]),
            ("textures", "Building, petals or trees?", ["texture"]),
        ):
            folder, file, report = root / name, root / f"{name}.eigenlens", root / f"{name}.html"
            results = el.evaluate(folder / "train", recipes, test=folder / "test", detect=False)
            el.write_report(results, report)
            el.save(el.train(folder / "train", recipes[0], detect=False), file)
            model = el.load(file)
            answers = list(el.predict_files(model, sorted(folder.glob("test/*/0.png"))))
            reporter.clear()
            print(f"\n{heading}\n{overview(results)}\n")
            print_table(*comparison(results))
            print(f"\nAnswers of {file}:")
            for answer in answers:
                print_answer(answer, model.head.score_kind)
            print(f"\nReport: {report}")
        _show_defects(root)
    print(_NEXT_STEPS)
