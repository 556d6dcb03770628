"""Times every feature beside its fastest peer. Name sections to run only those."""

import argparse

from benchmarks import (
    _speed_faces,
    _speed_lbp,
    _speed_patterns,
    _speed_recipes,
    _speed_subspace,
    _speed_waits,
)
from benchmarks._timing import print_machine

SECTIONS = {
    section.__name__: section
    for section in (
        _speed_faces.face_recognition,
        _speed_faces.photos,
        _speed_faces.release,
        _speed_lbp.codes,
        _speed_lbp.threads,
        _speed_patterns.variants,
        _speed_patterns.texture,
        _speed_patterns.regions,
        _speed_patterns.preprocessing,
        _speed_recipes.opencv,
        _speed_subspace.pca,
        _speed_subspace.eigenpairs,
        _speed_subspace.kernel_pca,
        _speed_subspace.twodpca,
        _speed_recipes.lbp_pca_svm,
        _speed_recipes.files,
        _speed_recipes.model_file,
        _speed_waits.commands,
        _speed_waits.answers,
        _speed_waits.interfaces,
    )
}


def run_sections(sections, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    names = parser.parse_args().sections
    if unknown := set(names) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    print_machine("scikit-image", "scikit-learn", "opencv-contrib-python-headless", "pillow")
    for name in names or sections:
        sections[name]()


if __name__ == "__main__":
    run_sections(SECTIONS, __doc__)
