"""Forward passes a second on one CPU core: raycert, ART and a plain loop, on ResNet-20.

The contenders take turns, and each keeps its best round. Times are the process's CPU time.
"""

import argparse
import time

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from raycert.data import Example
from raycert.maths.measures import ADDITIVE_MEASURES, Gaussian
from raycert.sampling.models import Classifier
from raycert.sampling.models.architectures import ARCHITECTURES
from raycert.sampling.sampler import Sampler
from raycert.sweep.model import NORMALIZERS
from raycert.work import Piece
from tests.support import SHARED_DATA

SIGMA = 0.25
NOISE = Gaussian(SIGMA)
ART_BATCH_SIZES = (8, 16, 32, 64, 128, 256)


def resnet20():
    """Return the classifier and an image: real ones where the test data is, else random ones."""
    network, x = ARCHITECTURES["cifar_resnet20"](), torch.rand(3, 32, 32)
    if SHARED_DATA.is_dir():
        saved = torch.load(SHARED_DATA / "models/resnet20_noise_0.25.pth.tar", map_location="cpu")
        network.load_state_dict({k.removeprefix("1."): v for k, v in saved["state_dict"].items()})
        image = np.load(SHARED_DATA / "cifar10_test_first1000.npz")["x"][0]
        x = torch.from_numpy(image).permute(2, 0, 1).contiguous() / 255
    return Classifier(network, x.shape, NORMALIZERS["cifar10"]).eval(), x


def per_second(amount, run, clock=time.process_time):
    began = clock()
    run()
    return amount / (clock() - began)


def art_rate(model, x, batch_size, draws, clock=time.process_time):
    """Return the draws a second of ART's `certify`, on the device that holds `x`."""
    from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

    with torch.no_grad():
        classes = model(x[None]).shape[1]
    smoothed = PyTorchRandomizedSmoothing(
        model=model,
        loss=torch.nn.CrossEntropyLoss(),
        input_shape=tuple(x.shape),
        nb_classes=classes,
        channels_first=True,
        device_type="gpu" if x.is_cuda else "cpu",
        sample_size=batch_size,
        scale=SIGMA,
    )
    image = x[None].cpu().numpy()
    smoothed.certify(image, n=batch_size, batch_size=batch_size)
    return per_second(
        batch_size + draws, lambda: smoothed.certify(image, n=draws, batch_size=batch_size), clock
    )


def best_art_batch_size(model, x, sizes=ART_BATCH_SIZES, draws=512, clock=time.process_time):
    return max(sizes * 2, key=lambda size: art_rate(model, x, size, draws, clock))


def plain_rate(model, x, draws, clock=time.process_time):
    """Return the draws a second of the usual loop: batches of 1,000, counted on the host."""

    @torch.no_grad()
    def run():
        counts = 0
        for _ in range(draws // 1000):
            logits = model(x + SIGMA * torch.randn(1000, *x.shape, device=x.device))
            counts += np.bincount(logits.argmax(1).cpu().numpy(), minlength=logits.shape[1])

    return per_second(draws // 1000 * 1000, run, clock)


def raycert_rate(sampler, x, draws, clock=time.process_time, measure=NOISE, examples=1):
    """Return the draws a second of the whole loop, with the draws shared among examples."""
    example = Example(x.cpu().numpy(), 0, "")
    pieces = [Piece(index, 1, 0, draws // examples) for index in range(examples)]
    return per_second(
        draws // examples * examples,
        lambda: sampler.sample(lambda _: example, measure, 0, pieces, 0),
        clock,
    )


def matmul_flops(repeats=100):
    """Return the float32 rate of a 1,024-square product, in the faster of torch's two libraries."""
    a = torch.randn(1024, 1024)
    products = [lambda: a @ a]
    if torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(a, len(a))
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(a, packed, None, "none", [], ""))
    # As long a stretch as the other contenders get, lest a quiet moment flatter it.
    return max(
        per_second(repeats * 2 * len(a) ** 3, lambda run=run: [run().shape for _ in range(repeats)])
        for run in products
    )


def flops_per_draw(model, x):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(x[None])
    return counter.get_total_flops()


def print_tiny_examples(examples=5000):
    sampler, x = Sampler(torch.nn.Linear(4, 3), (4,)), np.zeros(4, np.float32)
    pieces = [Piece(index, stage, 0, 32) for index in range(examples) for stage in (0, 1)]
    print("\nExamples a second of a linear model on 4 features, with two pieces of 32 draws each:")
    for name, measure in ADDITIVE_MEASURES.items():

        def run(measure=measure):
            sampler.sample(lambda _: Example(x, 0, ""), measure(0.5), 0, pieces, 0)

        print(f"  {name}: {max(per_second(examples, run) for _ in range(2)):,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    model, x = resnet20()
    sampler = Sampler(model, x.shape)
    tuning = 1 / per_second(1, lambda: sampler.tune(x, NOISE, 10**6))
    art_batch = best_art_batch_size(model, x)
    flops = flops_per_draw(model, x)
    contenders = {
        "plain loop, batch 1000": lambda: plain_rate(model, x, 1000),
        f"ART, batch {art_batch}": lambda: art_rate(model, x, art_batch, 2048),
        "raycert": lambda: raycert_rate(sampler, x, 2048),
        "raycert, 32 draws an example": lambda: raycert_rate(sampler, x, 2048, examples=64),
        "raycert, uniform_l2": lambda: raycert_rate(
            sampler, x, 2048, measure=ADDITIVE_MEASURES["uniform_l2"].from_std(SIGMA, x.numel())
        ),
        "matrix product, in passes": lambda: matmul_flops() / flops,
    }
    best = np.max([[run() for run in contenders.values()] for _ in range(rounds)], axis=0)
    plain, art, *_, ceiling = best

    engine = sampler.engine
    print(f"ResNet-20, {flops / 1e6:.1f} MFLOP a pass, one core, torch {torch.__version__}")
    print(f"raycert: {engine.name}, batch {engine.pace.batch_size}, tuned in {tuning:.1f} s")
    print(f"matrix product: {ceiling * flops / 1e9:.0f} GFLOP/s\n")
    print("| loop | passes a second | against plain | against ART | share of matrix product |")
    print("| --- | --- | --- | --- | --- |")
    for name, rate in list(zip(contenders, best, strict=True))[:-1]:
        ratios = f"{rate / plain:.2f}x | {rate / art:.2f}x | {rate / ceiling:.0%}"
        print(f"| {name} | {rate:,.0f} | {ratios} |")
    print_tiny_examples()


if __name__ == "__main__":
    main()
