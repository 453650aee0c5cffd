import copy

import pytest
import torch
from torch import nn
from torch.export import Dim

from raycert.errors import InputError
from raycert.sampling.models import load_classifier, state_digest

SHAPE = (3, 4, 4)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2))
        self.head = nn.Linear(8, 5)
        self.constant = torch.rand(5)

    def forward(self, x):
        features = self.body(x).view(x.shape[0], -1)
        return self.head(features) * self.constant + torch.arange(5, device=x.device), features


def export(path, batch=None):
    net = Net().eval()
    shapes = batch and ({0: batch},)
    torch.export.save(
        torch.export.export(net, (torch.rand(4, *SHAPE),), dynamic_shapes=shapes), path
    )
    return net


@pytest.mark.parametrize("batch", [None, Dim.AUTO, Dim("batch", min=3, max=6)])
def test_a_program_takes_any_batch_whatever_it_was_exported_for(load, tmp_path, batch):
    net = export(tmp_path / "net.pt2", batch)
    loaded = load(SHAPE, build=tmp_path / "net.pt2")
    classifier = copy.deepcopy(loaded).eval()
    assert state_digest(load(SHAPE, build=tmp_path / "net.pt2")) == state_digest(loaded)
    for rows in (1, 4, 13):
        x = torch.rand(rows, *SHAPE).to(memory_format=torch.channels_last).requires_grad_()
        ours, truth = classifier(x), net(x.contiguous())[0]
        torch.testing.assert_close(ours, truth)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, truth)))
    assert classifier.to("meta")(torch.empty(2, *SHAPE, device="meta")).shape == (2, 5)
    torch.testing.assert_close(loaded(x), truth)


@pytest.mark.gpu
def test_a_program_exported_on_the_cpu_runs_on_a_gpu(load, tmp_path):
    net, x = export(tmp_path / "net.pt2"), torch.rand(7, *SHAPE)
    logits = load(SHAPE, build=tmp_path / "net.pt2").cuda()(x.cuda())
    torch.testing.assert_close(logits.cpu(), net(x)[0], atol=1e-2, rtol=0)


def test_a_program_that_is_changed_damaged_or_for_other_inputs_is_refused(
    load, cell_of, tmp_path, capfd
):
    export(path := tmp_path / "net.pt2")
    with pytest.raises(InputError, match=r"shape \(3, 4, 4\), but the dataset's .* \(3, 8, 8\)"):
        load((3, 8, 8), build=path)
    cell = cell_of(SHAPE, build=path)
    torch.save({}, path)
    with pytest.raises(InputError, match="has changed"):
        load_classifier(cell)
    with pytest.raises(InputError, match=r"cannot load .*torch\.export\.save"):
        load(SHAPE, build=path)
    assert "Traceback" not in capfd.readouterr().err
