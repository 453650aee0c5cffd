"""The compiled attention against its definition in float64."""

import random
from functools import partial

import mpmath
import pytest
import torch
from torch import nn
from torch.nn import functional

from raycert.sampling.rewrites import compiled
from raycert.sampling.rewrites.catalogue import NATIVE
from raycert.sampling.rewrites.native import attention
from raycert.sampling.rewrites.reshapes import refuse_writes_across_reshapes
from raycert.sampling.rounding import CLOSE, gap
from tests.sampling.toys import randomized

pytestmark = pytest.mark.usefixtures("compiler")


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """One entry for each call of the kernel."""
    made, attend = [], compiled.attend
    monkeypatch.setattr(compiled, "attend", lambda *each: made.append(1) or attend(*each))
    torch.manual_seed(0)
    with torch.no_grad():
        yield made


def by_definition(query, key, value, scale):
    return (query.double() @ key.double().mT * scale).softmax(-1) @ value.double()


def check_random_attention(count, calls):
    pick, threads = random.Random(0).choice, torch.get_num_threads()
    for _ in range(count):
        images, heads, width = pick([1, 3]), pick([1, 2, 5]), pick([16, 32, 48, 64, 112, 128])
        queries, keys = pick([1, 5, 6, 7, 50]), pick([1, 15, 16, 17, 33, 64, 101, 197])
        query = torch.randn(images, queries, heads, width).transpose(1, 2)
        key, value = torch.randn(images, keys, 2, heads, width).permute(2, 0, 3, 1, 4)
        value = pick([value, value.contiguous(), value[:1, :1].expand_as(value)])
        scale = pick([None, 0.3, -0.1, 0.0])
        torch.set_num_threads(pick([1, 3]))
        try:
            got = attention(query, key, value, scale=scale)
        finally:
            torch.set_num_threads(threads)
        expected = by_definition(query, key, value, width**-0.5 if scale is None else scale)
        torch.testing.assert_close(got.double(), expected, rtol=0, atol=2e-5)
    assert len(calls) == count


def test_random_shapes_and_layouts(calls):
    check_random_attention(150, calls)


@pytest.mark.long
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_the_vectors_of_other_processors(lanes, monkeypatch, calls):
    monkeypatch.setattr(compiled, "library", partial(compiled.library, f"-DLANES={lanes}"))
    check_random_attention(150, calls)


def test_the_weights_against_mpmath():
    """Two keys' scores differ by `lead`, and the values pick out the first one's weight."""
    lead = torch.cat([torch.linspace(-79, 79, 1501), torch.tensor([-3e38, -1e4, -81, 1e4, 3e38])])
    query, key, value = torch.zeros(1, 1, len(lead), 16), *torch.zeros(2, 1, 1, 2, 16)
    query[..., 0], key[0, 0, 0, 0], value[0, 0, 0] = lead, 1, 1
    got = attention(query, key, value, scale=1.0)[0, 0, :, 0]
    exact = torch.tensor([float(mpmath.sigmoid(each)) for each in lead.tolist()])
    torch.testing.assert_close(got, exact, rtol=4e-7, atol=1e-35)


@pytest.mark.parametrize("spoilt", range(3), ids=["query", "key", "value"])
@pytest.mark.parametrize("bad", [torch.nan, -torch.nan, torch.inf, -torch.inf])
def test_what_is_not_finite_shows_in_its_own_head_alone(spoilt, bad):
    for token in range(21):
        tensors = torch.randn(3, 2, 2, 21, 16)
        tensors[spoilt, 0, 1, token, token % 16] = bad
        got, expected = attention(*tensors), by_definition(*tensors, 0.25)
        assert torch.equal(got.isfinite(), expected.isfinite())
        assert not got.isfinite().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda f, q, k, v: f(q, k, v, is_causal=True),
        lambda f, q, k, v: f(q, k, v, attn_mask=torch.ones(9, 9, dtype=torch.bool).tril()),
        lambda f, q, k, v: f(q, k, v, torch.arange(9.0)[None]),
        lambda f, q, k, v: f(q, key=k, value=v),
        lambda f, q, k, v: f(q, k[:, :2], v[:, :2], enable_gqa=True),
        lambda f, q, k, v: f(q, k[:1], v[:1]),
        lambda f, q, k, v: f(q, k, v[..., :16]),
        lambda f, q, k, v: f(q[..., :24], k[..., :24], v[..., :24]),
        lambda f, q, k, v: f(q[..., ::2], k[..., ::2], v[..., ::2]),
        lambda f, q, k, v: f(q[0], k[0], v[0]),
        lambda f, q, k, v: f(q.double(), k.double(), v.double()),
    ],
)
def test_other_calls_are_left_to_torch(call, calls):
    tensors = torch.randn(3, 2, 4, 9, 32)
    expected = call(functional.scaled_dot_product_attention, *tensors)
    assert torch.equal(call(attention, *tensors), expected)
    assert not calls


def test_a_write_through_a_reshape_of_the_result_is_refused():
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Linear(8, 16)

        def forward(self, x):
            return functional.scaled_dot_product_attention(*[self.embed(x)] * 3)

    class Clamping(nn.Module):
        def __init__(self):
            super().__init__()
            self.attending = Attending()

        def forward(self, x):
            y = self.attending(x)
            y.reshape(len(y), -1).clamp_(max=20)  # `len` cannot be traced
            return y.flatten(1)

    model, x = randomized(Clamping()), torch.randn(4, 2, 7, 8)
    with pytest.raises(LookupError, match="reshaped view"):
        refuse_writes_across_reshapes(model, x)


def test_a_traced_model_attends_in_the_kernel(calls):
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.head = nn.Linear(8, 96), nn.Linear(7 * 32, 5)

        def forward(self, x):
            query, key, value = self.qkv(x).view(-1, 7, 3, 2, 16).permute(2, 0, 3, 1, 4).unbind(0)
            y = functional.scaled_dot_product_attention(
                query, key, value, attn_mask=None, dropout_p=0.0
            )
            return self.head(y.transpose(1, 2).flatten(1))

    model, x = randomized(Attending()), torch.randn(4, 7, 8)
    assert gap(NATIVE.build(model, torch.float32, x)(x), model(x)) < CLOSE / 4
    assert len(calls) == 1
