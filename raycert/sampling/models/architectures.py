"""The field's usual networks. Attributes are named as in the public checkpoints."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


def _stage(
    block: Callable[[int, int, int], nn.Module], count: int, inputs: int, width: int, stride: int
) -> nn.Sequential:
    rest = (block(width, width, 1) for _ in range(count - 1))
    return nn.Sequential(block(inputs, width, stride), *rest)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, width, stride=stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width), nn.BatchNorm2d(width)
        self.downsample = None
        if inputs != width:
            self.downsample = nn.Sequential(_conv(inputs, width, 1, stride), nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
        return F.relu(change + (x if self.downsample is None else self.downsample(x)), inplace=True)


class CifarResNet(nn.Module):
    """He et al.'s CIFAR ResNet with projection shortcuts, as Cohen et al. trained it."""

    def __init__(self, blocks: int, /, num_classes: int = 10, channels: int = 3) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(channels, 16), nn.BatchNorm2d(16)
        self.layer1 = _stage(Block, blocks, 16, 16, stride=1)
        self.layer2 = _stage(Block, blocks, 16, 32, stride=2)
        self.layer3 = _stage(Block, blocks, 32, 64, stride=2)
        self.fc = nn.Linear(64, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.bn1(self.conv1(x)), inplace=True)
        x = self.layer3(self.layer2(self.layer1(x)))
        logits: Tensor = self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


class WideBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), _conv(inputs, width, stride=stride)
        self.bn2, self.conv2 = nn.BatchNorm2d(width), _conv(width, width)
        self.convShortcut = _conv(inputs, width, 1, stride) if inputs != width else None

    def forward(self, x: Tensor) -> Tensor:
        active = F.relu(self.bn1(x), inplace=True)
        change: Tensor = self.conv2(F.relu(self.bn2(self.conv1(active)), inplace=True))
        return change + (x if self.convShortcut is None else self.convShortcut(active))


class WideResNet40x2(nn.Module):
    """Zagoruyko and Komodakis's WRN-40-2, as Yang et al. (rs4a) trained it."""

    def __init__(self, num_classes: int = 10, channels: int = 3) -> None:
        super().__init__()
        self.conv1 = _conv(channels, 16)
        self.block1, self.block2, self.block3 = (
            nn.Sequential(OrderedDict(layer=_stage(WideBlock, 6, *sizes)))
            for sizes in ((16, 32, 1), (32, 64, 2), (64, 128, 2))
        )
        self.bn1 = nn.BatchNorm2d(128)
        self.fc = nn.Linear(128, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.block3(self.block2(self.block1(self.conv1(x))))
        x = F.relu(self.bn1(x), inplace=True)
        logits: Tensor = self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


class LeNet(nn.Module):
    """For 28 x 28 images, as Jeong and Shin trained it."""

    def __init__(self, num_classes: int = 10, channels: int = 1) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(channels, 20, 5), nn.Conv2d(20, 50, 5)
        self.fc1, self.fc2 = nn.Linear(50 * 4 * 4, 500), nn.Linear(500, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        for conv in (self.conv1, self.conv2):
            x = F.max_pool2d(F.relu(conv(x), inplace=True), 2)
        logits: Tensor = self.fc2(F.relu(self.fc1(x.flatten(1)), inplace=True))
        return logits


class DnCNN(nn.Module):
    """Zhang et al.'s denoiser, which predicts the noise, as Salman et al. trained it."""

    def __init__(self, channels: int = 3, depth: int = 17, width: int = 64) -> None:
        super().__init__()
        self.dncnn = nn.Sequential(nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True))
        for _ in range(depth - 2):
            # Checkpoints do not record eps, and theirs is not torch's default.
            norm = nn.BatchNorm2d(width, eps=1e-4)
            self.dncnn.extend([_conv(width, width), norm, nn.ReLU(inplace=True)])
        self.dncnn.append(_conv(width, channels))

    def forward(self, x: Tensor) -> Tensor:
        noise: Tensor = self.dncnn(x)
        return x - noise


ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    "cifar_resnet20": partial(CifarResNet, 3),
    "cifar_resnet110": partial(CifarResNet, 18),
    "lenet": LeNet,
    "wrn_40_2": WideResNet40x2,
    "dncnn": DnCNN,
}
