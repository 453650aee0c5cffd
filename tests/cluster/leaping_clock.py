"""`leaping_clock.py FILE SECONDS ARGS` is `raycert ARGS`, on a clock that leaps once FILE is gone.

So a test can reach a time-out that is too long for a busy machine to reach by itself.
"""

import sys
import time
from pathlib import Path

from raycert.cli.main import main

if __name__ == "__main__":
    flag, seconds, *args = sys.argv[1:]
    real_clock = time.monotonic
    time.monotonic = lambda: real_clock() + (0 if Path(flag).exists() else float(seconds))
    main(args)
