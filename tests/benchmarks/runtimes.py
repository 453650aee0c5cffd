"""Float32 passes a second on one CPU core: raycert beside the inference runtimes, and ART.

Every loop draws noise and counts votes, at its own best batch size. They take turns, in the
process's CPU time, and each round gives one ratio.
"""

import argparse
import io
import os
import sys
import time
import warnings
from functools import partial
from statistics import median

import numpy as np
import torch
import torchvision

from raycert.sampling.models import Classifier
from raycert.sampling.models.libraries.diffusers import OneStep
from raycert.sampling.sampler import Sampler
from raycert.sweep.model import NORMALIZERS
from tests.benchmarks import speed
from tests.sampling.toys import randomized

# Both runtimes report to their makers once imported. OpenVINO does so from its converter.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None

DRAWS_AHEAD = 10**8


def for_imagenet(network):
    x = torch.rand(3, 224, 224)
    return Classifier(network, x.shape, NORMALIZERS["imagenet"]).eval(), x


def resnet50():
    network = randomized(torchvision.models.resnet50())
    for name, norm in network.named_modules():
        if name.endswith("bn3"):  # or sixteen random branches swamp the input
            norm.weight *= 0.2
    return for_imagenet(network)


def from_timm(name, **options):
    import timm

    return for_imagenet(timm.create_model(name, **options))


def diffusion():
    """The U-Net of Ho et al. for CIFAR-10, as a denoiser before ResNet-20."""
    import diffusers

    unet = diffusers.UNet2DModel(
        block_out_channels=(128, 256, 256, 256),
        down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
        attention_head_dim=None,
        downsample_padding=0,
    )
    model, x = speed.resnet20()
    model.denoiser = OneStep(unet, diffusers.DDPMScheduler().alphas_cumprod, "epsilon", speed.SIGMA)
    return model.eval(), x


# Each with the batch sizes that the other loops choose from.
MODELS = {
    "ResNet-20": (speed.resnet20, (4, 16, 64, 256)),
    "ResNet-50": (resnet50, (1, 4, 16)),
    "ViT-S": (partial(from_timm, "vit_small_patch16_224"), (1, 4, 16)),
    "ConvNeXt-T": (partial(from_timm, "convnext_tiny", ls_init_value=0.1), (1, 4, 16)),
    "U-Net": (diffusion, (1, 4, 16)),
}


def exported(model, batch):
    file = io.BytesIO()
    torch.onnx.export(model, (batch,), file, input_names=["x"], dynamo=False)
    return file.getvalue()


def onnx_runtime(model, batch):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported(model, batch), options)
    return lambda rows: torch.from_numpy(session.run(None, {"x": rows.numpy()})[0])


def open_vino(model, batch):
    import openvino

    core = openvino.Core()
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    network = core.read_model(io.BytesIO(exported(model, batch)))
    request = core.compile_model(network, "CPU", options).create_infer_request()
    return lambda rows: torch.from_numpy(request.infer(rows.numpy(), share_inputs=True)[0])


def compiled(model, batch):
    # Freezing lets it fold batch norm, and lay the weights out once.
    return torch.compile(model, dynamic=False, options={"freezing": True})


def as_built(model, batch):
    return model


PEERS = {
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": open_vino,
    "torch.compile": compiled,
    "torch, as built": as_built,
}


def loop_rate(forward, x, batch_size, draws):
    batch, batches = torch.empty(batch_size, *x.shape), -(-draws // batch_size)

    def run():
        counts = 0
        for _ in range(batches):
            logits = forward(batch.normal_(0, speed.SIGMA).add_(x))
            counts += np.bincount(logits.argmax(1).numpy(), minlength=logits.shape[1])

    return speed.per_second(batches * batch_size, run)


def at_best_batch_size(build, model, x, sizes, draws):
    forwards = {}
    for size in sizes:
        batch = x + speed.SIGMA * torch.randn(size, *x.shape)
        forwards[size] = build(model, batch)
        expected = model(batch)
        tolerance = 1e-3 * float(expected.abs().max())
        torch.testing.assert_close(forwards[size](batch), expected, rtol=0, atol=tolerance)
    best = max(sizes * 2, key=lambda size: loop_rate(forwards[size], x, size, draws // 2))
    return best, partial(loop_rate, forwards[best], x, best, draws)


def compare(name, peers, rounds, seconds):
    build, sizes = MODELS[name]
    torch.manual_seed(0)
    torch.compiler.reset()
    model, x = build()
    sampler, began = Sampler(model, x.shape), time.process_time()
    sampler.tune(x, speed.NOISE, DRAWS_AHEAD)
    tuning, (batch_size, rate) = time.process_time() - began, sampler.engine.pace
    draws = batch_size * max(1, round(seconds * rate / batch_size))

    loops = {"raycert": (batch_size, partial(speed.raycert_rate, sampler, x, draws))}
    for peer in peers:
        if peer == "ART":
            size = speed.best_art_batch_size(model, x, sizes, max(*sizes, draws // 4))
            loops[peer] = size, partial(speed.art_rate, model, x, size, -(-draws // size) * size)
        else:
            loops[peer] = at_best_batch_size(PEERS[peer], model, x, sizes, draws)
    rates = np.array(
        [[*(run() for _, run in loops.values()), speed.matmul_flops(20)] for _ in range(rounds)]
    )
    flops = speed.flops_per_draw(model, x)

    print(f"\n{name}, {flops / 1e9:.2f} GFLOP: {sampler.engine.name}, tuned in {tuning:.0f} s")
    print(f"matrix product: {median(rates[:, -1]) / 1e9:.0f} GFLOP/s")
    print("| loop | batch | passes a second | share of matrix product | raycert against it |")
    print("| --- | --- | --- | --- | --- |")
    for (loop, (size, _)), own in zip(loops.items(), rates.T, strict=False):
        low, middle, high = np.quantile(rates[:, 0] / own, [0.25, 0.5, 0.75])
        share = median(own * flops / rates[:, -1])
        ratio = f"{middle:.2f}x (quartiles {low:.2f} to {high:.2f})"
        print(f"| {loop} | {size} | {median(own):,.1f} | {share:.0%} | {ratio} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--peers", nargs="*", choices=[*PEERS, "ART"], default=[*PEERS, "ART"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.8, help="of raycert's, in each round")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    with torch.no_grad():
        for name in options.models:
            compare(name, options.peers, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
