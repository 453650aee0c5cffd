"""The script that a job runs. It is uploaded, and must work whatever the cluster has installed."""

import os
import shutil
import sys
import tempfile
from importlib import metadata

# A job's log mixes stdout and stderr. After this line comes the result, or the error.
CONCLUSION = "--- raycert concludes ---"


def note_python() -> None:
    """Called by Ray, so that the driver runs the workers' Python whatever PATH holds."""
    os.environ["RAYCERT_PYTHON"] = sys.executable


def main(wanted: str, *arguments: str) -> None:
    found = next((found.version for found in metadata.distributions(name="raycert")), None)
    if found != wanted:
        has = f"raycert {found}" if found else "no raycert"
        print(CONCLUSION)
        print(
            f"Error: the cluster has {has} (in {sys.executable}), and the sweep comes from raycert "
            f"{wanted}: install one version on this machine and on every node"
        )
        sys.exit(2)
    # Another node on this machine shares Ray's folder, and deletes it to unpack the upload anew.
    with tempfile.TemporaryDirectory(prefix="raycert-job-") as folder:
        shutil.copytree(".", folder, dirs_exist_ok=True)
        os.chdir(folder)
        from raycert.cli.main import main as raycert

        raycert([*(arguments or ["submit"]), "--as-job", "-"], "raycert")


if __name__ == "__main__":
    main(*sys.argv[1:])
