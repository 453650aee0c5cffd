"""The long chaos test: `python -m tests.benchmarks.chaos [SEED]`. It takes about seven minutes."""

import sys
import tempfile
import time
from pathlib import Path

from tests.cluster import chaos, rig

FAULTS = ["kill_actor"] * 22 + ["kill_node"] * 4 + ["kill_driver"] * 6


def main(seed):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, rig.cluster() as cluster:
        cluster.keep(chaos.NODE_CPUS, 1)
        votes, expected, disturbed = chaos.run(cluster, Path(folder), FAULTS, seed, pause=5)
    print(f"seed {seed}, {time.monotonic() - began:.0f} s: {dict(disturbed.struck)}")
    verdict = "equal" if votes == expected else "DIFFER from"
    print(f"{len(votes):,} rows of votes {verdict} the undisturbed run's {len(expected):,}")
    return votes != expected


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 0))
