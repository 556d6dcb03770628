"""Sets up a virtual environment beside this file, then runs the demo or the tests.

python run.py demo
python run.py test [pytest options]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TASKS = {"demo": (".", ["eigenlens", "demo"]), "test": (".[test]", ["pytest"])}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("eigenlens needs Python 3.11 or later.")
    requirement, module = TASKS[sys.argv[1]]
    scripts = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
    if not any(scripts.glob("pip*")):
        venv.create(scripts.parent, with_pip=True)
    print(f"Installing into {scripts.parent} ...", file=sys.stderr)
    for command in (
        ["pip", "install", "--quiet", "--editable", requirement],
        module + sys.argv[2:],
    ):
        if status := subprocess.call([scripts / "python", "-m", *command], cwd=ROOT):
            sys.exit(status)


if __name__ == "__main__":
    main()
