"""`returns`, `logits`, `classes` and `resize`, and what the preflight says when they are amiss."""

import numpy as np
import pytest
import torch
from PIL import Image

from raycert.errors import InputError
from raycert.maths.measures import Gaussian
from raycert.sampling.identify import behaviour_of
from raycert.sampling.models.outputs import Outputs
from raycert.sampling.preflight import preflight
from raycert.sampling.sampler import Sampler
from raycert.sampling.winners import NON_FINITE, votes_of
from raycert.sweep.behaviour import has_changed
from raycert.work import CellError
from tests.sampling.toys import reader

RETURNS = """
import collections
Both = collections.namedtuple("Both", "features scores")
class Returns(nn.Module):
    def __init__(self, make): super().__init__(); self.make = make
    def forward(self, x): return self.make(x)
"""
LABELS = np.arange(24) % 3
LABEL = {"returns": "label"}


@pytest.fixture
def giving(load, builder):
    def classifier(output, shape=(3,), **keys):
        return load(shape, build=builder(f"Returns(lambda x: {output})", RETURNS), **keys)

    return classifier


def probed(classifier, inputs=None):
    inputs = np.eye(3)[LABELS] if inputs is None else inputs
    sampler = Sampler(classifier, inputs.shape[1:])
    return preflight(sampler, reader(inputs, LABELS), Gaussian(0.05), 0, range(24), 0)


@pytest.mark.parametrize("output", ["x", "x[:, 0]"])
@pytest.mark.parametrize(
    ("returns", "values", "votes"),
    [
        ("logit", [-3, 0, 1e-30, 4, torch.nan], [0, 0, 1, 1, NON_FINITE]),
        ("probability", [0, 0.5, 0.5 + 2**-24, 1, 1.5], [0, 0, 1, 1, NON_FINITE]),
        ("label", [0, 127, 2, 2.5, -1], [0, 127, 2, NON_FINITE, NON_FINITE]),
    ],
)
def test_one_output_votes_as_returns_says(giving, output, returns, values, votes):
    classifier = giving(output, (1,), returns=returns)
    assert votes_of(classifier(torch.tensor(values)[:, None])).tolist() == votes


@pytest.mark.parametrize(
    ("output", "key"),
    [("(-x, x)", 1), ("{'logits': -x, 'out': x}", "out"), ("Both(-x, x)", "scores")],
)
def test_logits_picks_an_output(giving, output, key):
    found = probed(giving(output, logits=key))
    assert (found.clean_accuracy, found.warnings) == (1, ())


def test_only_the_listed_classes_vote_and_they_keep_their_numbers(giving):
    scores = torch.tensor([[9, 1, 9, 2], [9, -3e9, torch.nan, -4e9], [0, 5, 0, 5]])
    assert votes_of(giving("x", (4,), classes=[3, 1])(scores)).tolist() == [3, 1, 1]


def test_a_change_shows_among_a_few_classes_of_many(giving):
    first, second = (
        behaviour_of(Sampler(giving(output, (1000,), classes=[207, 208]), (1000,)))
        for output in ("x", "2 * x")
    )
    assert has_changed(first, second)


def test_a_tie_goes_to_the_models_first_class_wherever_the_dataset_puts_it():
    outputs = Outputs(None, "scores", None, 3, places=[2, 1, 0], width=3)
    scores = torch.tensor([[0.4, 0.4, 0.2], [-1, 0, 0], [-7, -7, -7], [1, 2, 3]])
    assert votes_of(outputs(scores)).tolist() == [2, 1, 2, 0]


def test_labels_are_held_to_a_tables_classes(giving):
    table = LABEL | {"features": ("a", "b", "c")}
    found = probed(giving("x.argmax(1)", names=("x", "y", "z"), **table))
    assert (found.clean_accuracy, found.num_classes) == (1, 3)
    with pytest.raises(CellError, match=r"gave 2, .* from 0 to 1: .*'class_map'"):
        probed(giving("x.argmax(1)", names=("x", "z"), **table))


def test_a_model_of_labels_may_refuse_values_far_out(giving):
    refusing = "torch.eye(3)[(x.abs().max() // 2).long()].sum() * x.argmax(1)"
    assert probed(giving(refusing, **LABEL)).clean_accuracy == 1


@pytest.mark.parametrize("side", [12, 3])
def test_resize_is_pillows_and_comes_before_the_normaliser(giving, side):
    x = torch.rand(1, 1, 6, 8, generator=torch.Generator().manual_seed(0))
    expected = Image.fromarray(x[0, 0].numpy()).resize((side * 4 // 3, side), Image.BILINEAR)
    classifier = giving("x", (1, 6, 8), resize=side, normalize={"std": 0.5})
    np.testing.assert_allclose(classifier(x)[0, 0], 2 * np.array(expected), atol=1e-5)


def test_resize_is_refused_for_what_is_no_image(giving):
    with pytest.raises(InputError, match="is for images"):
        giving("x", (6, 40), resize=8)


@pytest.mark.parametrize(
    ("output", "keys", "message"),
    [
        ("x[:, :1]", {}, "one output.*'returns: logit'"),
        ("x", {"returns": "logit"}, "is for one output"),
        ("9 * x[:, 0]", {"returns": "probability"}, "no probability: try 'returns: logit'"),
        ("x[:, 0]", {"returns": "label"}, "a label is a whole number"),
        ("(x - x.mean(0)).argmax(1)", {"returns": "label"}, "rest of the batch"),
        ("(x / x.abs().max() - 0.05 * torch.eye(3)[0]).argmax(1)", LABEL, "rest of the batch"),
        ("((x - x.mean(0)) / x.std(0))[:, 0] > 3.2", LABEL, "rest of the batch"),
        ("x", {"logits": 1}, "remove 'logits'"),
        ("(x, x)", {"logits": 2}, "one of 0, 1"),
        ("{'out': x}", {}, "dict of out: name the scores with 'logits'"),
        ("x", {"classes": [1, 3]}, "outputs are 0 to 2"),
        ("x.missing", {}, r"failed at \S+net0\.py, line \d+ \(AttributeError.*: correct its code"),
        ("x @ torch.ones(4, 2)", {}, r"shape \(3,\) at \S+net0\.py.*suits the dataset"),
    ],
)
def test_a_model_that_cannot_be_read_is_refused_by_its_cause(giving, output, keys, message):
    with pytest.raises(CellError, match=message):
        probed(giving(output, **keys))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_call_of_cuda_is_not_blamed_on_the_dataset(giving):
    with pytest.raises(CellError, match=r"line \d+.*do not call \.cuda\(\)"):
        probed(giving("x.cuda()"))


def test_a_sequence_that_was_read_as_an_image_gets_the_remedy(giving):
    classifier = giving("nn.functional.conv1d(x, torch.ones(3, 6, 2)).mean(2)", (1, 6, 9))
    with pytest.raises(CellError, match="as stored, so add 'layout: as_is'"):
        probed(classifier, np.zeros((24, 1, 6, 9)))


@pytest.mark.parametrize(
    ("output", "keys", "words"),
    [
        ("(x.repeat(1, 2), x)", {}, "item 0 has 6 values, item 1 has 3"),
        ("x[:, 1].sigmoid()", {"returns": "logit"}, "set 'returns: probability'"),
        ("x", {"classes": [1, 2]}, "label 0 is not among 'classes'"),
    ],
)
def test_a_likely_misreading_is_warned_of(giving, output, keys, words):
    assert words in probed(giving(output, **keys)).warnings[0]


def test_a_model_of_labels_passes_without_a_word_or_a_made_up_count_of_classes(giving):
    found = probed(giving("x.argmax(1)", returns="label"))
    assert (found.clean_accuracy, found.warnings, found.num_classes) == (1, (), None)


@pytest.mark.parametrize(
    ("args", "doubted"), [({}, True), ({"transform_input": False}, False)], ids=["unsaid", "said"]
)
def test_an_option_that_no_checkpoint_records_is_asked_about(load, tmp_path, args, doubted):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "def build(**args):\n"
        "    network = torch.nn.Linear(3, 2)\n"
        "    setattr(network, 'transform' + '_input', False)  # as torchvision's GoogLeNet does\n"
        "    return network\n"
    )
    torch.save(torch.nn.Linear(3, 2).state_dict(), tmp_path / "w.pt")
    keys = {"args": args, "weights": tmp_path / "w.pt", "normalize": "none"}
    doubts = load((3,), build=f"{tmp_path}/net.py:build", **keys).doubts
    assert any("transform_input: true" in doubt for doubt in doubts) == doubted
