"""The integer graph, held to the float32 module that it was made from."""

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn

from raycert.errors import InputError
from raycert.maths.measures import Gaussian
from raycert.sampling.calibrating import int8_model
from raycert.sampling.models import Classifier
from raycert.sampling.models.exported import Exported
from raycert.sampling.models.int8.running import as_module, logits_of
from raycert.sampling.models.outputs import Outputs
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import seeded
from raycert.work import CellError

SHAPE, NOISE = (3, 8, 8), Gaussian(0.25)
INPUTS = np.random.default_rng(0).uniform(size=(16, *SHAPE)).astype(np.float32)


class Calling(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv(inputs=8, outputs=8, **settings):
    return nn.Conv2d(inputs, outputs, 3, padding=1, **settings)


def on_pixels(*layers):
    return nn.Sequential(conv(3), *layers, nn.Flatten(), nn.LazyLinear(5))


def attention(x, embed, block, head):
    return head(block(embed(x.flatten(2).transpose(1, 2))).mean(1))


def exported(network):
    batch = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(network, (torch.zeros(2, *SHAPE),), dynamic_shapes=batch)
    return Exported(program.module(), 0, 2**31)


NETWORKS = {
    "residual": lambda: on_pixels(
        nn.BatchNorm2d(8),
        nn.ReLU(),
        Calling(lambda x, a: (x + a(x)).relu(), conv()),
        nn.AdaptiveAvgPool2d(1),
    ),
    "a ReLU beside a shortcut": lambda: on_pixels(Calling(lambda x, a: x + a(x.relu()), conv())),
    "a ReLU after pooling": lambda: on_pixels(nn.MaxPool2d(2), nn.ReLU(), conv()),
    "depthwise, with ReLU6": lambda: on_pixels(
        Calling(lambda x: 20 * x), conv(groups=8), nn.ReLU6(), conv(groups=2, stride=2), nn.SiLU()
    ),
    "a last convolution": lambda: nn.Sequential(
        conv(3), nn.ReLU(), conv(8, 5), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    ),
    "linear layers": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 5)
    ),
    "an exported program": lambda: exported(NETWORKS["linear layers"]()),
    "attention": lambda: Calling(
        attention,
        nn.Linear(3, 16),
        nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, activation="gelu"),
        nn.Linear(16, 5),
    ),
}


def made(build, outputs=None, inputs=INPUTS):
    """The float32 classifier, and its int8 model."""
    with seeded(0, torch.device("cpu")):
        classifier = Classifier(build(), SHAPE, outputs=outputs)
        classifier(torch.from_numpy(INPUTS))  # shapes lazy layers, and fills batch norm in
    classifier.eval().requires_grad_(False)
    return classifier, int8_model(Sampler(classifier, SHAPE), inputs, NOISE)


def noisy(rows):
    rng = np.random.default_rng(1)
    return np.float32(rng.uniform(size=(rows, *SHAPE)) + rng.normal(0, 0.25, (rows, *SHAPE)))


@pytest.mark.parametrize("name", NETWORKS)
def test_it_computes_what_the_module_does_whatever_the_batch_and_threads(name):
    classifier, model = made(NETWORKS[name])
    x = noisy(200)
    expected, logits = classifier(torch.from_numpy(x)).numpy(), logits_of(model)(x)
    # Against how much the logits vary between inputs, so that a constant would fail.
    error = np.sqrt(np.mean((logits - expected) ** 2)) / expected.std(0).mean()
    assert 1e-4 < error < 0.1
    assert len(np.unique(logits)) > 900  # an integer output would have 256 values

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        other = logits_of(model)
    finally:
        torch.set_num_threads(before)
    in_parts = np.concatenate([other(rows) for rows in np.split(x, [1, 3, 8, 41])])
    np.testing.assert_allclose(in_parts, logits, rtol=0, atol=1e-6)


def test_no_pair_of_products_can_pass_16_bits():
    graph = onnx.load_from_string(made(NETWORKS["residual"])[1]).graph
    arrays = [numpy_helper.to_array(each) for each in graph.initializer]
    largest = max(np.abs(each.astype(int)).max() for each in arrays if each.dtype == np.int8)
    assert 2**14 < 2 * 255 * largest < 2**15


def test_calibrating_again_gives_the_same_bytes():
    assert made(NETWORKS["residual"])[1] == made(NETWORKS["residual"])[1]


@pytest.mark.parametrize(
    "then",
    [nn.ReLU(), nn.ReLU6(), nn.MaxPool2d(2), Calling(lambda x: x.amax(2, keepdim=True))],
    ids=["relu", "relu6", "pool", "amax"],
)
def test_a_nan_spoils_its_own_row_and_no_other(then):
    logarithm = Calling(lambda x: (x + 5).log())
    _, model = made(lambda: nn.Sequential(logarithm, then, on_pixels(conv())))
    x = noisy(3)
    x[1, 2, 3, 4] = -10
    assert np.isfinite(logits_of(model)(x)).all(1).tolist() == [True, False, True]


def test_outputs_that_may_not_vote_do_not_win():
    _, model = made(NETWORKS["linear layers"], Outputs(None, "scores", [1, 3], 128))
    assert set(logits_of(model)(noisy(200)).argmax(1)) <= {1, 3}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(192, 5)), "before its last one"),
        (lambda: on_pixels(Calling(lambda x: torch.tensor(x.detach().numpy()))), "be made int8"),
        (lambda: on_pixels(Calling(lambda x: x if len(x) == 3 else x + 1e-2)), "other logits"),
        (lambda: on_pixels(Calling(lambda x: x.exp().lgamma())), "aten::lgamma"),
        pytest.param(
            lambda: on_pixels(torch.jit.script(conv())),
            "it is TorchScript",
            marks=pytest.mark.filterwarnings("ignore:.*torch.jit.script"),
        ),
        (lambda: on_pixels(Calling(lambda x: x - x.mean())), "depends on the rest of the batch"),
    ],
)
def test_what_cannot_be_int8_is_refused_with_its_cause(build, cause):
    with pytest.raises(CellError, match=cause):
        made(build)


@pytest.mark.parametrize("name", ["secret", "../secret", "{folder}/secret"])
def test_a_stored_model_reads_no_other_file(tmp_path, monkeypatch, name):
    model = onnx.load_from_string(made(NETWORKS["linear layers"])[1])
    tensor = max(model.graph.initializer, key=lambda each: len(each.raw_data))
    (tmp_path / "secret").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, name.format(folder=tmp_path))
    tensor.ClearField("raw_data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InputError, match="whole in itself"):
        as_module(model.SerializeToString())


def test_small_features_count_beside_one_that_is_ten_thousand_times_as_large():
    sizes = torch.ones(192).index_fill(0, torch.tensor(0), 1e4)

    def build():
        network = NETWORKS["linear layers"]()
        network[1].weight.data /= sizes
        return network.insert(1, Calling(lambda x: x * sizes))

    classifier, model = made(build)
    expected = classifier(torch.from_numpy(noisy(200))).numpy()
    assert (logits_of(model)(noisy(200)) - expected).std() < 0.1 * expected.std(0).mean()


@pytest.mark.parametrize("kind", [nn.BatchNorm2d, lambda _: nn.Dropout()], ids=["norm", "dropout"])
def test_a_layer_that_train_keeps_on_is_exported_in_eval_mode(kind):
    class KeepsOn(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[1].train()
            return self

    with seeded(0, torch.device("cpu")):
        network = KeepsOn(conv(3), kind(8), nn.Flatten(), nn.Linear(512, 5))
    sampler, x = Sampler(Classifier(network, SHAPE), SHAPE), noisy(20)
    expected = sampler.reference(torch.from_numpy(x)).numpy()
    logits = logits_of(int8_model(sampler, INPUTS, NOISE))
    np.testing.assert_allclose(logits(x[:2]), logits(x)[:2], rtol=0, atol=1e-6)
    assert (logits(x) - expected).std() < 0.1 * expected.std(0).mean()


def test_a_first_axis_that_is_as_long_as_calibrations_batch_is_not_taken_for_it():
    def tokens_first(x, embed, head):
        return head(embed(x[:, 0, :7].transpose(0, 1)).relu().mean(0))

    classifier, model = made(lambda: Calling(tokens_first, nn.Linear(8, 16), nn.Linear(16, 5)))
    expected = classifier(torch.from_numpy(noisy(20))).numpy()
    np.testing.assert_allclose(logits_of(model)(noisy(20)), expected, atol=0.01)


@pytest.mark.parametrize("total", [torch.sum, torch.mean])
def test_a_sum_in_floats_rounds_alike_wherever_its_row_lies(total):
    """Before a quantiser, such rounding can move a value by a whole step."""

    def with_totals(x, first, last):
        totals = total(x.flatten(1)[:, :37].exp(), 1, keepdim=True)
        return torch.cat([last(first(x.flatten(1))), totals], 1)

    logits = logits_of(made(lambda: Calling(with_totals, nn.Linear(192, 8), nn.Linear(8, 2)))[1])
    x = noisy(99)
    in_parts = np.concatenate([logits(rows) for rows in np.split(x, 33)])
    assert in_parts[:, -1].tolist() == logits(x)[:, -1].tolist()
