"""A model is not folded where the order in memory decides what a write reaches."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional

from raycert.maths.measures import Gaussian
from raycert.sampling import tuning
from raycert.sampling.rewrites.catalogue import AS_BUILT, REWRITES
from raycert.sampling.rewrites.reshapes import refuse_writes_across_reshapes
from raycert.sampling.sampler import Sampler

aten = torch.ops.aten


class Writing(nn.Module):
    def __init__(self, write):
        super().__init__()
        self.conv, self.write = nn.Conv2d(3, 16, 1), write

    def forward(self, x):
        return self.write(self.conv(x))


def then_reads_it(write):
    return lambda y: (write(y), y)[1]


def after_a_reshape(write):
    return lambda y: (y.flatten(1), write(y))[0]


def assigns(y):
    y.flatten(1)[y.flatten(1) > 9] = 9


def adds(y):
    flat = y.flatten(1)
    flat += (flat > 9).float()


def channels_last(y):
    return y.permute(0, 2, 3, 1)


WRITES = {
    "reshape": then_reads_it(lambda y: y.reshape(y.size(0), -1).clamp_(max=9)),
    "untraced": then_reads_it(lambda y: y.reshape(len(y), -1).clamp_(max=9)),
    "part": then_reads_it(lambda y: torch.clamp_(y.relu_().flatten(1)[:, :50], max=9)),
    "chunk": then_reads_it(lambda y: y.flatten(1).chunk(2, 1)[0].clamp_(max=9)),
    "data": then_reads_it(lambda y: y.ravel().data.clamp_(max=9)),
    "copy": then_reads_it(lambda y: functional.relu6(channels_last(y).contiguous(), inplace=True)),
    "no copy": then_reads_it(lambda y: y.contiguous().clamp_(max=9)),
    "to": then_reads_it(lambda y: y.to(memory_format=torch.contiguous_format).clamp_(max=9)),
    "float": then_reads_it(lambda y: y.float(memory_format=torch.channels_last).clamp_(max=9)),
    "out": then_reads_it(lambda y: torch.clamp(y.flatten(1) * 1, max=9, out=y.flatten(1))),
    "aten write": then_reads_it(lambda y: aten.clamp_.default(y.flatten(1), None, 9)),
    "aten reshape": then_reads_it(lambda y: aten.reshape.default(y, [len(y), -1]).clamp_(max=9)),
    "list": then_reads_it(lambda y: torch._foreach_clamp_max_([y * 1, y.flatten(1)], 9)),
    "keyword": then_reads_it(lambda y: torch.clamp_(max=torch.tensor(9), input=y.flatten(1))),
    "assigns": then_reads_it(assigns),
    "adds": then_reads_it(adds),
    "source": after_a_reshape(lambda y: y.clamp_(max=9)),
    "part of the source": after_a_reshape(lambda y: y[:, :4].clamp_(max=9)),
    "other reshape": after_a_reshape(lambda y: y.flatten(2).clamp_(max=9)),
}
HARMLESS = {
    "not read again": lambda y: y.reshape(y.size(0), -1).clamp_(max=9) * y.size(1) * y.shape[2],
    "before the reshape": lambda y: y.clamp_(max=9).flatten(1) + y.flatten(1),
    "no reshape": then_reads_it(lambda y: channels_last(y)[:, 1:].clamp_(max=9)),
    "to, in any order": then_reads_it(lambda y: y.to(torch.float32).clamp_(max=9)),
    "a clone": then_reads_it(lambda y: y.flatten(1).clone().clamp_(max=9)),
}


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.inference_mode():
        yield


@pytest.mark.parametrize("name", [*WRITES, *HARMLESS])
def test_a_model_is_refused_exactly_if_the_order_in_memory_changes_its_result(name):
    write, y = (WRITES | HARMLESS)[name], 30 * torch.randn(2, 16, 4, 4)
    orders = torch.contiguous_format, torch.channels_last
    differs = not torch.equal(*(write(y.clone(memory_format=order)) for order in orders))
    assert differs == (name in WRITES)
    if differs:
        with pytest.raises(LookupError, match="reshaped view"):
            refuse_writes_across_reshapes(Writing(write), torch.randn(2, 3, 4, 4))
    else:
        refuse_writes_across_reshapes(Writing(write), torch.randn(2, 3, 4, 4))


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(
    "rewrite",
    [each for each in REWRITES["cpu"] if each is not AS_BUILT],
    ids=lambda each: each.name,
)
def test_every_way_to_fold_refuses_it(rewrite, monkeypatch):
    monkeypatch.setitem(REWRITES, "cpu", [replace(rewrite, worth_after=0)])
    monkeypatch.setattr(tuning, "GAIN", 0)  # a rewrite is kept, however slow
    assert "reshaped view" in tuned(WRITES["source"]).engine.setback
    assert tuned(HARMLESS["not read again"]).engine.name == rewrite.name


def test_a_cell_whose_stored_votes_are_from_the_folded_model_stays_folded():
    assert tuned(WRITES["source"], precision="bfloat16").arithmetic == "as_built"
    assert tuned(WRITES["source"], precision="bfloat16", arithmetic="folded").engine.is_rewritten


def test_a_cpu_refuses_it_in_tf32_whatever_arithmetic_is_on_record(monkeypatch):
    monkeypatch.setitem(REWRITES, "cpu", [replace(REWRITES["cpu"][-1], worth_after=0)])
    monkeypatch.setattr(tuning, "GAIN", 0)
    sampler = tuned(WRITES["source"], precision="tf32", arithmetic="folded")
    assert sampler.is_repeatable
    assert "reshaped view" in (sampler.engine.setback or "")


def tuned(write, **options):
    sampler = Sampler(Writing(write).eval(), (3, 4, 4), batch_size=8, **options)
    sampler.tune(torch.rand(48), Gaussian(1.0), 1000)
    return sampler
