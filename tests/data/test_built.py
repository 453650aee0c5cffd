import numpy as np
import pytest
import torch

from raycert.data import open_dataset
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

PREAMBLE = """
import numpy as np, torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset, random_split
HWC = np.random.default_rng(0).integers(0, 256, (6, 5, 4, 3), dtype=np.uint8)
X, Y = torch.tensor(HWC).permute(0, 3, 1, 2) / 255, torch.arange(6)

class Items:
    def __init__(self, item): self.item = item
    def __len__(self): return 6
    def __getitem__(self, index): return self.item(index)
"""


@pytest.fixture
def built(tmp_path):
    def build(returned, **keys):
        (tmp_path / "data.py").write_text(f"{PREAMBLE}\ndef make(n=6): return {returned}")
        return open_dataset(Dataset(build=f"{tmp_path}/data.py:make", **keys))

    return build


@pytest.mark.parametrize(
    "returned",
    [
        "X.requires_grad_(), Y.tolist()",
        "TensorDataset(X, Y)",
        "list(zip(HWC, range(6)))",
        "Items(lambda i: (Image.fromarray(HWC[i]).convert('RGBA'), i, 'more'))",
        "Items(lambda i: {'id': 'a', 'image': X[i], 'label': Y[i : i + 1]})",
    ],
)
def test_every_way_to_return_the_same_data_gives_the_same_examples(built, returned):
    examples, truth = built(returned), built("HWC, np.arange(6)")
    assert (examples.size, examples.shape) == (6, (3, 5, 4))
    assert examples.survey(range(6))[1] == truth.survey(range(6))[1]
    assert examples.read(4).label == 4


def test_args_reach_the_builder_and_two_examples_are_not_taken_for_a_pair(built):
    assert built("list(zip(X, Y))[:n]", args={"n": 2}).read(1).label == 1


def test_a_random_split_is_the_same_everywhere_and_leaves_the_callers_generator(built):
    found = []
    for seed in (1, 2):
        before = torch.manual_seed(seed).get_state()
        found.append(built("random_split(TensorDataset(X, Y), [5, 1])[0]").survey(range(5))[0])
        assert torch.equal(torch.get_rng_state(), before)
    np.testing.assert_array_equal(*found)


def test_an_item_that_raises_fails_alone(built):
    examples = built("Items(lambda i: (X[i], i * i // i))")
    assert examples.survey(range(3))[0].tolist() == [-1, 1, 2]
    with pytest.raises(InputError, match=r"example 0 of .*data\.py, line \d+ \(ZeroDivisionError"):
        examples.read(0)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("DataLoader(TensorDataset(X, Y))", "returned a DataLoader"),
        ("None", "returned a NoneType"),
        ("[]", "no examples"),
        ("Items(lambda i: X[i])", r"give a pair \(input, label\)"),
        ("Items(lambda i: 1 / 0)", "ZeroDivisionError"),
        ("Items(lambda i: (X[i] * torch.rand(1), i))", "random augmentation"),
        ("Items(lambda i: (X[i, :, i // 2 :], i))", "example 2 .* one shape"),
        ("Items(lambda i: (X[i], 'cat'))", "add 'class_map'"),
        ("TensorDataset((X - 0.5) / 0.2, Y)", "already normalised"),
        ("open('absent.npy')", r"line \d+ \(FileNotFoundError"),
    ],
)
def test_nonsense_is_refused(built, returned, message):
    with pytest.raises(InputError, match=message):
        built(returned).survey(range(6))
