"""`make bench`: the speed benchmarks, each in a process of its own, on a GPU if there is one."""

import subprocess
import sys

import torch

failed = False
speed = ["speed_gpu"] if torch.cuda.is_available() else ["speed", "runtimes", "classes"]
for name in ("passes", "signoff", *speed, "exact_noise", "serving", "replay", "memory", "table"):
    print(f"\n== {name}", flush=True)
    failed |= subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"]).returncode != 0
sys.exit(failed)
