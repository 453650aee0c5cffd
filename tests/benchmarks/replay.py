"""How surely replay tells a changed model from an unchanged one, and what it costs.

No change here shows in a hashed file or tensor. The truth is a run from scratch.
"""

import contextlib
import io
import json
import os
import tempfile
import time
from collections import Counter
from itertools import count

import numpy as np

from raycert.driver import identities
from tests.projects import Project, counts

TRIALS = 100
KINDS = ("weights in a closure", "a side file", "a threshold", "a library's constant")
MODEL = """
import json, os, pathlib
import numpy as np, torch

def build(hard):
    here = pathlib.Path(__file__).parent
    weights = torch.from_numpy(np.load(here / "weights.npy"))
    mean = torch.from_numpy(np.load(here / "mean.npy"))
    threshold = json.loads((here / "threshold.json").read_text())
    gain = float(os.environ["LIBRARY_GAIN"])

    class Net(torch.nn.Module):
        def forward(self, x):
            logits = (x.flatten(1) - mean) @ weights
            logits = torch.cat([logits[:, :1] * gain + threshold, logits[:, 1:]], 1)
            return torch.eye(3)[logits.argmax(1)] if hard else logits.softmax(1)

    return Net()
"""


class Changing(Project):
    """Three classes of 200 examples, far from [0, 1]."""

    def __init__(self, folder, seed):
        super().__init__(folder, model=MODEL)
        self.random = np.random.default_rng(seed)
        self.kind = KINDS[seed % 4]
        is_image, is_hard, is_adaptive = (bool(seed >> bit & 1) for bit in (2, 3, 4))
        shape = (3, 8, 8) if is_image else (10,)
        d = int(np.prod(shape))
        self.weights, self.mean = self.random.normal(size=(d, 3)) / np.sqrt(d), np.full(d, 40.0)
        x = self.random.normal(size=(200, d))
        self.save_data((x + 40).reshape(-1, *shape).astype("f4"), (x @ self.weights).argmax(1))
        self.sweep["models"] = {"net": {"build": "model.py:build", "args": {"hard": is_hard}}}
        sampling = {"scheme": "adaptive" if is_adaptive else "fixed", "n0": 100, "n": 1000}
        self.change(sampling=sampling, certify={"certificates": "neyman_pearson"})
        self.alter(0)

    def alter(self, size):
        sizes = {kind: size * (kind == self.kind) for kind in KINDS}
        shift = self.random.normal(size=self.weights.shape) / np.sqrt(len(self.weights))
        np.save(self.folder / "weights.npy", (self.weights + sizes[KINDS[0]] * shift).astype("f4"))
        mean = self.mean + sizes[KINDS[1]] * self.random.normal(size=len(self.mean))
        np.save(self.folder / "mean.npy", mean.astype("f4"))
        (self.folder / "threshold.json").write_text(json.dumps(sizes[KINDS[2]]))
        os.environ["LIBRARY_GAIN"] = str(1 + sizes[KINDS[3]])


def certified(run):
    return run.accuracy["certified"].to_numpy()


def main():
    seconds, revised = [], identities.revised

    def timed(*arguments):
        began = time.process_time()
        found = revised(*arguments)
        seconds.append(time.process_time() - began)
        return found

    identities.revised = timed
    lost, replay_seconds, missed, moved = 0, [], Counter(), []
    for seed in range(TRIALS):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
            project = Changing(folder, seed)
            first = project.submit()
            before, stored = certified(first), counts(first)
            other = {"batch_size": int(project.random.integers(20, 3000)), "cpus_per_worker": 2}
            lost += counts(project.submit(resources=other)) != stored
            replay_seconds.append(seconds[-1])
            project.change(resources={"batch_size": None, "cpus_per_worker": 1})

            for step in count():  # the smallest change on this ladder that moves 2 points
                project.alter(0.04 * 1.5**step)
                truth = certified(project.submit(output=f"truth-{step}"))
                if (points := np.abs(truth - before).max() / 2) >= 2:
                    break
            moved.append(points)
            resubmitted = certified(project.submit(output="run"))
            missed[project.kind] += not np.array_equal(resubmitted, truth)
        print(".", end="", flush=True)

    print(f"\n{TRIALS} changes moved an entry by {min(moved):g} to {max(moved):g} points.")
    print(f"Passed on the former votes: {dict(missed)}")
    print(f"Of {TRIALS} unchanged resubmits with other threads and batches, {lost} lost a vote.")
    print(
        f"Replay took {np.median(replay_seconds):.2f} CPU s, and at most {max(replay_seconds):.2f}."
    )


if __name__ == "__main__":
    main()
