import numpy as np
import pytest
import torch

import raycert

X = torch.tensor([[0.4, 0.0], [-0.2, 9.0], [0.0, 0.0]])


@pytest.fixture
def model():
    """Class 1 where the first coordinate is positive, left in training mode."""
    layer = torch.nn.Linear(2, 2, bias=False)
    layer.weight.data = torch.tensor([[0.0, 0.0], [1.0, 0.0]])
    return torch.nn.Sequential(torch.nn.Dropout(0.9), layer)


@pytest.mark.parametrize(("measure", "norm"), [("gaussian", "l2"), ("uniform_linf", "l1")])
def test_certify_comes_just_under_the_true_radius(model, measure, norm):
    found = raycert.certify(model, X, measure=measure, scale=0.5, norm=norm, seed=0)
    assert found["prediction"].to_pylist() == [1, 0, None]
    gaps = np.array([0.4, 0.2, 0]) - found["radius"].to_numpy()
    assert ((gaps >= 0) & (gaps < 0.015)).all()
    assert model.training


def test_predict_abstains_on_the_boundary(model):
    assert raycert.predict(model, X.numpy(), scale=0.5, seed=0).tolist() == [1, 0, -1]


def test_noise_is_fresh_unless_seeded(model):
    def bounds(**seed):
        return raycert.certify(model, X.repeat(5, 1), scale=0.5, n=2000, **seed)["p_lower"]

    assert bounds(seed=1) == bounds(seed=1)
    assert bounds() != bounds()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[0]}, "give a batch"),
        ({"x": X.byte()}, "x / 255"),
        ({"x": torch.tensor([[0.0, 0.0], [torch.nan, 0.0]])}, r"x\[1\].*NaN"),
        ({"x": torch.zeros(1, 3)}, "inputs of shape"),
        ({"model": torch.nn.Linear(2, 1)}, "one output"),
        ({"model": torch.nn.Linear(2, 2).state_dict()}, "give a torch.nn.Module"),
        ({"x": list(X)}, "as one tensor"),
        ({"x": torch.utils.data.DataLoader(X)}, "as one tensor"),
        ({"scale": torch.tensor(0.5)}, r"'tensor\(0.5000\)' is not a usable number"),
        ({"scale": 0}, "scale: must be greater than 0"),
        ({"measure": "gausian"}, "did you mean 'gaussian'"),
        ({"alpha": 0.95}, "alpha: must be less than"),
    ],
)
@pytest.mark.parametrize("call", [raycert.certify, raycert.predict])
def test_refusals(model, call, arguments, message):
    with pytest.raises(raycert.InputError, match=message):
        call(**{"model": model, "x": X, "scale": 0.5, "n": 100} | arguments)


def test_one_certificate_never_stands_for_several(model):
    with pytest.raises(raycert.InputError, match="is unknown"):
        raycert.certify(model, X, scale=0.5, n=100, certificate=["tv", "neyman_pearson"])


def test_an_array_may_be_a_reversed_view(model):
    assert raycert.predict(model, X.numpy()[1::-1], scale=0.1, n=100, seed=0).tolist() == [0, 1]


def test_every_public_name_is_there():
    assert all(getattr(raycert, name).__name__ == name for name in raycert.__all__)
