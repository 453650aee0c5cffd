"""How long reports take on a large run: `python -m tests.benchmarks.report`.

Each command runs in a process of its own, start-up included. The ratio is to a process that only
reads the stored `certificates` table with pandas.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.runs import Chosen, make_run, spread

MODELS, SIGMAS, EXAMPLES = 5, (0.12, 0.25, 0.5, 0.75, 1.0), 10_000
RADII = {"l2": {"to": 1.5, "step": 0.25}, "linf": ["1/255", "2/255"]}


def build(run):
    cells = (
        Chosen(spread(EXAMPLES, 1.5 - sigma, model), f"m{model}", scale=sigma, n=100_000, dim=3072)
        for model in range(MODELS)
        for sigma in SIGMAS
    )
    print(f"{len(make_run(run, *cells, radii=RADII).certificates):,} certificate rows")


def measured(*arguments):
    """Wall seconds, CPU seconds and peak MiB of a Python process."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *arguments], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, arguments
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as folder:
        run = str(Path(folder, "run"))
        # In another process, because a child's peak memory starts from its parent's.
        builder = f"from tests.benchmarks.report import build; build({run!r})"
        subprocess.run([sys.executable, "-c", builder], check=True)
        commands = {
            "report": ["report", run],
            "report --plot": ["report", run, "--plot", f"{folder}/figure.pdf"],
            "report --html": ["report", run, "--html", f"{folder}/page.html"],
            "check": ["check", run, "--norm=l2", "--radius=0.1", "--min-accuracy=0.1"],
            "certify --alpha": ["certify", run, "--alpha=0.01"],
        }
        base = measured("-c", f"import pandas; pandas.read_parquet({run + '/certificates'!r})")
        found = {name: measured("-m", "raycert", *words) for name, words in commands.items()}
    print(f"{'':<20}{'wall s':>8}{'CPU s':>8}{'CPU ratio':>11}{'peak MiB':>10}")
    for name, (wall, cpu, memory) in {"pandas.read_parquet": base, **found}.items():
        print(f"{name:<20}{wall:>8.1f}{cpu:>8.1f}{cpu / base[1]:>11.1f}{memory:>10.0f}")


if __name__ == "__main__":
    main()
