"""How the driver scales: a trivial model through a local Ray, at 1e5 and 1e6 examples x cells."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.projects import Project

CELLS = 2
# The command itself, which then prints the peak memory of its own process alone.
MEASURED = """
import re, sys
from raycert.cli.main import main
main(sys.argv[1:], standalone_mode=False)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def measure(*arguments):
    """Wall seconds and peak megabytes of one raycert command."""
    began = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stderr)
    return time.perf_counter() - began, int(ended.stdout.split()[-1]) / 1024


def at_size(size, scheme, folder):
    project = Project(folder, size // CELLS)
    project.change(
        noise=[{"measure": "gaussian", "sigma": [0.25 * (1 + cell) for cell in range(CELLS)]}],
        sampling={"scheme": scheme, "n0": 10, "n": 100},
    )
    figures = {
        "submit": measure("submit", project.file),
        "resume": measure("submit", project.file),
        "status": measure("status", project.output),
        "certify": measure("certify", project.output, "--alpha", 0.01),
    }
    files = sum(path.is_file() for path in project.output.rglob("*"))
    rate = size / figures["submit"][0]
    print(f"{scheme}, {size:,}: {rate:,.0f} examples/s with start-up, {files} files", flush=True)
    return figures


def main():
    for scheme in sys.argv[1:] or ["fixed"]:
        with tempfile.TemporaryDirectory() as folder:
            small, large = (at_size(n, scheme, Path(folder, str(n))) for n in (10**5, 10**6))
        for name in small:
            (before, _), (seconds, megabytes) = small[name], large[name]
            print(
                f"  {name:8} {before:6.1f} s, then {seconds:6.1f} s ({seconds / before:.1f}x for "
                f"10x the size), peak {megabytes:,.0f} MB"
            )


if __name__ == "__main__":
    main()
