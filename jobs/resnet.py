"""The CIFAR-10 ResNets of Yerlan Idelbayev, whose shortcuts subsample and pad with zeros."""

from collections import OrderedDict

from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.stride, self.pad = width // inputs, (width - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, width, 3, self.stride, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)

    def forward(self, x):
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        shortcut = x[:, :, :: self.stride, :: self.stride]
        return (change + F.pad(shortcut, (0, 0, 0, 0, self.pad, self.pad))).relu()


def resnet(blocks):
    parts = OrderedDict(conv1=nn.Conv2d(3, 16, 3, 1, 1, bias=False))
    parts.update(bn1=nn.BatchNorm2d(16), relu=nn.ReLU())
    for number, (inputs, width) in enumerate([(16, 16), (16, 32), (32, 64)], 1):
        rest = [Block(width, width) for _ in range(blocks - 1)]
        parts[f"layer{number}"] = nn.Sequential(Block(inputs, width), *rest)
    parts.update(pool=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(), linear=nn.Linear(64, 10))
    return nn.Sequential(parts)
