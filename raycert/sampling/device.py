"""The device for work in this process."""

import torch


def chosen_device(gpus_per_worker: float | None) -> torch.device:
    """A GPU if there is one, unless the sweep asks for none."""
    on_gpu = gpus_per_worker != 0 and torch.cuda.is_available()
    return torch.empty(0, device="cuda" if on_gpu else "cpu").device  # with the GPU's index
