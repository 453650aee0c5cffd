import torch


def build(seed):
    layer = torch.nn.Linear(3, 2, bias=False)
    layer.weight.data = torch.tensor([[0, 0, 0], [0.1 + seed / 50, -0.0001, -1.0]])
    return layer
