"""Writes a model of each recipe in the present format. Run it once, when that format is new."""

import json
import sys
from pathlib import Path

import eigenlens as el
from eigenlens.store._file import FORMAT_VERSION

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent.parent))
    from support import RECIPES, people, write_image

    folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    folder.mkdir()  # a released format's files are never written again
    probes, scores = people(range(3), [9])[0], {}
    for index, probe in enumerate(probes):
        write_image(folder / f"{index}.png", probe)
    for name in RECIPES:
        model = el.recipe(name).fit(*people(range(3), range(2)))
        el.save(model, folder / f"{name}.eigenlens")
        scores[name] = model.decision_function(probes).tolist()
    (folder / "scores.json").write_text(json.dumps(scores) + "\n")
