"""The command ``demo``."""

import tempfile
from pathlib import Path

import eigenlens as el
from eigenlens.cli import _options as options
from eigenlens.cli._console import print_table, running
from eigenlens.cli._predict import print_answer

_NEXT_STEPS = """
To do the same with your own images, put them in one subfolder for each label:

  eigenlens evaluate photos --report report.html
  eigenlens train photos -o photos.eigenlens
  eigenlens predict photos.eigenlens new.jpg"""


def demo(jobs: options.Jobs = None) -> None:
    """Train, evaluate and predict on real images that come with scikit-image."""
    with running(jobs) as reporter:
        from eigenlens.evaluation._tables import comparison, overview
        from eigenlens.io._samples import write_faces, write_textures

        root = Path(tempfile.mkdtemp(prefix="eigenlens-demo-"))
        write_faces(root / "faces")
        write_textures(root / "textures", 64)
        for name, heading, recipes in (
            ("faces", "Face or not?", ["attribute", "lbp-pca-svm", "2dpca", "eigenfaces"]),
            ("textures", "Brick, grass or gravel?", ["texture", "lbph"]),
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
    print(_NEXT_STEPS)
