"""Sets up a virtual environment beside this file, then runs the demo or the tests.

python run.py demo
python run.py test [pytest options]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TASKS = {
    "demo": (".", ["eigenlens", "demo"]),
    "test": (".[test]", ["pytest", "-n", "2", "--dist", "worksteal"]),
}


def interpreter():
    """The Python that every dependency has a build for, or else this one if it is no older."""
    wanted = (ROOT / ".python-version").read_text().strip()
    if found := shutil.which(f"python{wanted}"):
        return found
    if sys.version_info < tuple(map(int, wanted.split("."))):
        sys.exit(f"eigenlens needs Python {wanted}.")
    return sys.executable


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, module = TASKS[sys.argv[1]]
    if sys.argv[1] == "test":  # two workers of one thread each are faster than one of two
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    scripts = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
    if not any(scripts.glob("pip*")):
        subprocess.check_call([interpreter(), "-m", "venv", scripts.parent], cwd=ROOT)
    print(f"Installing into {scripts.parent} ...", file=sys.stderr)
    for command in (
        ["pip", "install", "--quiet", "--editable", requirement],
        module + sys.argv[2:],
    ):
        if status := subprocess.call([scripts / "python", "-m", *command], cwd=ROOT):
            sys.exit(status)


if __name__ == "__main__":
    main()
