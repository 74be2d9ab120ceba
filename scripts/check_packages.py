"""Installs lcbench as users would, each way into a new environment, and runs it from an empty folder.

python scripts/check_packages.py [--from wheel,sdist,git] [--python PATH]... [--real]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Between them these read every kind of data file that the package carries, and do each job in the README.
COMMANDS = (
    "sweep sim/perfect --cards 10,20 --recipe fr --out runs/a",
    "memory sim/perfect --strategy full,trim --trials 1 --out runs/b",
    "generate --guide catalog.csv --cards 2",
    "sweep sim/perfect --guide catalog.csv --strategy full,retrieve --cards 2 --lookups 1 --trials 1 --out runs/d",
    "report runs/a runs/b --guide-cards 20 --out report",
    "show runs/a --cards 10",
    "choose sim/guessing sim/perfect --tokens 2k --max-memory 16",
    "limit sim/perfect sim/cliff,point=15 --max-cards 30",
    "sweep sim/perfect --tasks tool-call --cards 10 --trials 1 --out runs/c",
    "compare sim/perfect sim/perfect --cards 10 --margin 0.2",
    "watch --upstream http://127.0.0.1:9 -- {lcbench} --version",
    "runs",
)


def run(*command: object, folder: Path = ROOT, status: int = 0) -> None:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != status:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def check_contents(wheel: Path) -> None:
    names = zipfile.ZipFile(wheel).namelist()
    top = {name.partition("/")[0] for name in names if ".dist-info/" not in name}
    if top != {"lcbench"} or "lcbench/py.typed" not in names:
        sys.exit(f"The wheel must hold only lcbench, with py.typed. It holds {sorted(top)}.")


def check_install(python: str, package: object, *, real: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run(python, "-m", "venv", Path(scratch, "env"))
        programs = Path(scratch, "env", "Scripts" if os.name == "nt" else "bin")
        run(programs / "python", "-m", "pip", "install", "--quiet", "--no-compile", package)
        work = Path(scratch, "work")
        work.mkdir()
        (work / "catalog.csv").write_text("sku,price\nA1,2\nB2,3\n")
        for command in COMMANDS:
            words = [word.format(lcbench=programs / "lcbench") for word in command.split()]
            # No prompt comes through watch here, so it is undecided.
            run(programs / "lcbench", *words, folder=work, status=3 if words[0] == "watch" else 0)
        if "<svg" not in (page := (work / "report/report.html").read_text(encoding="utf-8")) and "svg+xml" not in page:
            sys.exit("The report has no figures.")
        if real:
            run(programs / "lcbench", "sweep", "--cards=10", "--trials=1", "--ask=together", "--out=real", folder=work)
            if not json.loads((work / "real/summary.json").read_text())["curves"][0]["points"][0]["scored"]:
                sys.exit("The embedded model gave no answers.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--from", dest="sources", default="wheel")
    parser.add_argument("--python", action="append")
    parser.add_argument("--real", action="store_true", help="also sweep the embedded model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as dist:
        # This builds the wheel from the sdist, so it checks both.
        run(sys.executable, "-m", "build", "--outdir", dist)
        packages = {
            "wheel": next(Path(dist).glob("*.whl")),
            "sdist": next(Path(dist).glob("*.tar.gz")),
            "git": f"git+{ROOT.as_uri()}",
        }
        check_contents(next(Path(dist).glob("*.whl")))
        for python in options.python or [sys.executable]:
            for source in options.sources.split(","):
                check_install(python, packages[source], real=options.real)
                print(f"The {source} install works on {python}.", flush=True)


if __name__ == "__main__":
    main()
