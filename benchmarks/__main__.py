"""Print the tables of docs/benchmarks.md."""

import argparse
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.common import SOURCES, in_new_process, run_part

PARTS = (
    "waiting",
    "prediction",
    "large_networks",
    "hard_cases",
    "cases",
    "diagnosis",
    "trust",
    "coverage",
    "export",
    "fitting",
    "editing",
    "extending",
    "refitting",
    "raw_numbers",
    "scale",
    "accuracy",
    "boosting",
    "marginalizing",
    "growth",
    "analysis",
    "reading",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", type=Path, help=f"a folder with {', '.join(s.file for s in SOURCES.values())}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pandas", "numba", "pgmpy", "scikit-learn"))
    print(f"{os.cpu_count()} cores, {platform.machine()}; Python {platform.python_version()}, {versions}")
    print("Other peers: pip install pyagrum lightgbm; and R's loglin (apt-get install r-base-core).", flush=True)
    tables_used = {}
    failed = []
    for part in arguments.parts or PARTS:
        try:
            tables_used |= in_new_process(run_part, part, arguments.data)
        except (Exception, SystemExit) as error:  # One part that fails or passes its cap must not cost the others.
            print(f"The part {part} failed: {error!r}", flush=True)
            failed.append(part)
    print()
    for name in tables_used:
        print(f"{name}: {SOURCES[name].credit}")
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
