"""Forward passes a second on one GPU: raycert at each precision, ART and a plain float32 loop.

Weights are random, and scaled so that activations are as large as a trained network's.
"""

import argparse
import logging
import time
from importlib.util import find_spec

import torch
import torchvision

from raycert.sampling.models import Classifier
from raycert.sampling.models.architectures import ARCHITECTURES
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import assigned, computing_in
from raycert.sweep.model import NORMALIZERS
from tests.benchmarks import speed

MODELS = {
    "resnet110": (ARCHITECTURES["cifar_resnet110"], (3, 32, 32), "cifar10"),
    "resnet50": (torchvision.models.resnet50, (3, 224, 224), "imagenet"),
}
PRECISIONS = ("float32", "tf32", "bfloat16", "float16")


def clock():
    torch.cuda.synchronize()
    return time.perf_counter()


@torch.no_grad()
def calibrated(name):
    build, shape, normalizer = MODELS[name]
    torch.manual_seed(0)
    model = Classifier(build(), shape, NORMALIZERS[normalizer]).cuda()
    for part_name, part in model.named_modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = None
            if part_name.endswith(("bn2", "bn3")):  # or else the network amplifies rounding
                part.weight.fill_(0.2)
    x = torch.rand(shape, device="cuda")
    model(x + speed.SIGMA * torch.randn(32, *shape, device="cuda"))
    return model.eval(), x


def plain_rate(model, x):
    """Return the plain loop's best rate, with and without cuDNN's own search for kernels."""
    rates = []
    for search in (False, True):
        with assigned(torch.backends.cudnn, "benchmark", search):
            rates += [speed.plain_rate(model, x, draws, clock) for draws in (1000, 3000)]
    return max(rates)


def tuned(model, x, precision, minutes):
    """Return a sampler that is tuned for this much work, and the seconds that tuning took."""
    sampler = Sampler(model, x.shape, device="cuda", precision=precision, tuning="all")
    began = clock()
    sampler.tune(x, speed.NOISE, 10**4)
    for _ in range(2):  # the first gain makes room for more draws in the same time
        sampler.tune(x, speed.NOISE, int(60 * minutes * sampler.engine.pace.draws_per_second))
    return sampler, clock() - began


def print_model(name, precisions, minutes):
    model, x = calibrated(name)
    plain = plain_rate(model, x)

    def row(loop, rate, note):
        print(f"| {name} | {loop} | {rate:,.0f} | {rate / plain:.2f}x | {note} |", flush=True)

    row("plain, batch 1000", plain, "torch's defaults, so TF32 convolutions")
    with computing_in("float32", x.device):
        row("plain, TF32 off", plain_rate(model, x), "")
    if find_spec("art"):
        draws = 2**25 // x.numel()
        size = max((128, 1024), key=lambda size: speed.art_rate(model, x, size, draws, clock))
        row("ART", speed.art_rate(model, x, size, draws, clock), f"batch {size}")
    for precision in precisions:
        sampler, seconds = tuned(model, x, precision, minutes)
        size, rate = sampler.engine.pace
        note = f"{sampler.engine.name}; batch {size}; tuned in {seconds:.0f} s"
        draws = size * max(1, round(rate / size))
        row(precision, max(speed.raycert_rate(sampler, x, draws, clock) for _ in range(2)), note)
    mixed = speed.raycert_rate(sampler, x, draws, clock, examples=draws // 32)
    row(f"{precision}, 32 draws an example", mixed, "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--minutes", type=float, default=5, help="of work to tune for")
    parser.add_argument("--verbose", action="store_true", help="show every rewrite that is tried")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    if args.verbose:
        logging.basicConfig()
        logging.getLogger("raycert").setLevel(logging.DEBUG)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| model | loop | passes a second | against plain | how |")
    print("| --- | --- | --- | --- | --- |")
    for name in args.models:
        print_model(name, args.precisions, args.minutes)


if __name__ == "__main__":
    main()
