import pytest
from support import write_people

import eigenlens as el


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Six made-up people to train on and to test, and two strangers. Tests must not change it."""
    root = tmp_path_factory.mktemp("people")
    write_people(root / "train")
    write_people(root / "test", takes=(8, 9))
    write_people(root / "strangers", persons=(20, 21))
    return root


@pytest.fixture
def model_file(folders, tmp_path):
    el.save(el.train(folders / "train", "faces", detect=False), tmp_path / "people.eigenlens")
    return tmp_path / "people.eigenlens"


@pytest.fixture
def notes():
    """What the library tells the user during a test."""

    class Collector(el.Listener):
        text = ""

        def note(self, text):
            self.text += f"{text}\n"

    with el.listen(collector := Collector()):
        yield collector
