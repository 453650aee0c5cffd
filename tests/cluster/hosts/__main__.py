"""`make cluster-test`: jobs on several hosts, with SeaweedFS as S3, through seeded faults."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.cluster import rig
from tests.cluster.hosts import faults, network, uploads
from tests.cluster.hosts.site import Site


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("faults", nargs="*", help=f"by default 100, of {set(faults.FAULTS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.faults) - set(faults.FAULTS):
        parser.error(f"there is no fault {unknown.pop()}")
    if not shutil.which("weed"):
        sys.exit("This needs SeaweedFS's 'weed' on the PATH: conda-forge's package is seaweedfs.")
    network.isolate()

    began, folder = time.monotonic(), Path(tempfile.mkdtemp("", "raycert-hosts-", "/tmp"))
    print(f"Seed {arguments.seed}. If this fails, the logs stay in {folder}.", flush=True)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ["OMP_NUM_THREADS"] = "1"
    site = Site(folder)
    os.environ.update(site.store.variables)
    faults.check(site, arguments.faults or faults.FAULTS, arguments.seed)
    uploads.check(site)
    rig.kill(rig.descendants(os.getpid()))  # or they would write on in the folder
    shutil.rmtree(folder)
    print(f"Passed in {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
