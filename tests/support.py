"""What tests and benchmarks share."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Third-party data and checkpoints, which are not ours to ship: see docs/development.md.
SHARED_DATA = Path(os.environ.get("RAYCERT_TEST_DATA", ROOT.parent / "shared" / "data"))
