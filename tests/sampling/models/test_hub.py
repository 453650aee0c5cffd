"""Tiny models of the hub's classes, in folders and in a stand-in for the hub's cache."""

import json

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from PIL import Image

import raycert
from raycert.errors import InputError
from raycert.sampling.models import load_classifier
from raycert.sweep.expand import cells
from raycert.sweep.sweep import Sweep
from tests import runs
from tests.projects import counts

# One process imports the libraries, which takes seconds.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("hub")]

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)
X = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255
LABELS = {0: "tench, Tinca tinca", 1: "great white shark", 2: "cat"}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def save_vit(folder, seed=0, head=True, processor="ViTImageProcessor", **options):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTConfig(
        image_size=8, patch_size=4, intermediate_size=8, id2label=LABELS, **sizes
    )
    config.initializer_range = 0.5
    torch.manual_seed(seed)
    model = (transformers.ViTForImageClassification if head else transformers.ViTModel)(config)
    model.eval().save_pretrained(folder)
    if processor:
        processor = getattr(transformers, processor)(do_resize=False, **options)
        processor.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize(
    "options",
    [
        {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]},
        {"processor": "MobileViTImageProcessor", "do_center_crop": False},  # it gives BGR
    ],
)
def test_a_classifier_gives_what_it_does_behind_its_own_processor(load, tmp_path, options):
    model, processor = save_vit(tmp_path / "vit", **options)
    expected = model(**processor(list(map(Image.fromarray, PIXELS)), return_tensors="pt")).logits
    classifier = load((3, 8, 8), build=f"transformers:{tmp_path}/vit")
    torch.testing.assert_close(classifier(X), expected, atol=1e-4, rtol=0)
    assert (classifier.from_hub.class_names, classifier.doubts) == (tuple(LABELS.values()), ())


def test_outputs_follow_the_datasets_class_names_only_if_all_are_known(load, tmp_path):
    save_vit(tmp_path / "vit")
    plain, matched, unknown = (
        load((3, 8, 8), build=f"transformers:{tmp_path}/vit", names=names)(X)
        for names in (None, ("Great_white_shark", "tench"), ("tench", "dog"))
    )
    torch.testing.assert_close(matched, plain[:, [1, 0, 2]])
    assert torch.equal(unknown, plain)
    with pytest.raises(InputError, match="in another order, but cannot match 'dog'"):
        load((3, 8, 8), build=f"transformers:{tmp_path}/vit", names=("cat", "dog"))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"head": False}, "no weights for classifier"), ({"processor": None}, "add 'normalize'")],
)
def test_a_model_that_lacks_a_part_is_refused(load, tmp_path, options, message):
    save_vit(tmp_path / "vit", **options)
    with pytest.raises(InputError, match=message):
        load((3, 8, 8), build=f"transformers:{tmp_path}/vit")


def test_a_model_out_of_reach_is_one_message(load):
    with pytest.raises(InputError, match="cannot fetch transformers:owner/absent"):
        load(build="transformers:owner/absent")


def test_a_builders_own_transformer_is_warned_of_until_normalize_is_given(load, builder, tmp_path):
    save_vit(tmp_path / "vit")
    build = builder(
        f"transformers.ViTForImageClassification.from_pretrained('{tmp_path}/vit')",
        "import transformers",
    )
    assert "add 'normalize'" in load((3, 8, 8), build=build).doubts[0]
    assert not load((3, 8, 8), build=build, normalize="none").doubts


def test_a_run_keeps_to_the_commit_that_it_certified(cache, tmp_path):
    def publish(seed):
        commit, repository = str(seed) * 40, cache / "models--owner--vit"
        save_vit(repository / "snapshots" / commit, seed)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)

    def submit(build, output="run"):
        sweep = {
            "output": tmp_path / output,
            "dataset": {"path": tmp_path / "data.npz"},
            "models": {"vit": {"build": build, "resize": 8}},
            "noise": {"measure": "gaussian", "sigma": 0.5},
            "sampling": {"n0": 4, "n": 50},
        }
        return raycert.submit(sweep, inline=True)

    np.savez(tmp_path / "data.npz", x=PIXELS[:, :4, :4], y=np.arange(6) % 3)
    publish(1)
    first = counts(submit("transformers:owner/vit"))
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    assert manifest["class_names"]["2"] == "cat"
    publish(2)
    assert runs.raycert("verify", tmp_path / "run").exit_code == 0
    assert counts(submit(f"transformers:owner/vit@{'1' * 40}", "pinned")) == first
    assert submit("transformers:owner/vit").cells["cell_id"][0].as_py() != first[0]["cell_id"]


def save_diffusion(folder, is_pipeline=True, out_channels=3, **schedule):
    import diffusers

    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = diffusers.UNet2DModel(
        8, 3, out_channels, block_out_channels=[8], norm_num_groups=2, layers_per_block=1, **blocks
    )
    scheduler = diffusers.DDPMScheduler(**schedule)
    unet.eval().save_pretrained(folder / "unet" if is_pipeline else folder)
    scheduler.save_pretrained(folder / "scheduler" if is_pipeline else folder)
    return unet, scheduler


@pytest.mark.parametrize(
    "options",
    [
        {"is_pipeline": False},
        {"prediction_type": "v_prediction"},
        {"prediction_type": "sample"},
        {"out_channels": 6, "variance_type": "learned_range"},
    ],
)
def test_the_denoiser_gives_the_schedulers_estimate_at_each_noises_step(tmp_path, options):
    unet, scheduler = save_diffusion(tmp_path / "ddpm", **options)
    sweep = Sweep(
        output=tmp_path / "run",
        dataset={"path": tmp_path / "unused.npz"},
        models={
            "m": {"build": "torch.nn:Flatten", "denoiser": {"build": f"diffusers:{tmp_path}/ddpm"}}
        },
        noise={"measure": "gaussian", "sigma": [0.25, 0.5]},
    )
    found = cells(sweep, (3, 8, 8))
    assert found[0].classifier_id != found[1].classifier_id
    for cell, step in zip(found, (145, 259), strict=True):  # for DDPM's 1,000 linear betas
        shown = scheduler.alphas_cumprod[step].sqrt() * (2 * X - 1)
        start = scheduler.step(unet(shown, step).sample, step, shown).pred_original_sample
        torch.testing.assert_close(load_classifier(cell)(X), (start.flatten(1) + 1) / 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"shape": (1, 8, 8)}, "images of 3 channels"), ({"bounds": (0, 255)}, "from 0 to 1")],
)
def test_data_that_the_denoiser_was_not_made_for_is_refused(load, tmp_path, keys, message):
    save_diffusion(tmp_path / "ddpm")
    with pytest.raises(InputError, match=message):
        load(**keys, build="torch.nn:Flatten", denoiser={"build": f"diffusers:{tmp_path}/ddpm"})
