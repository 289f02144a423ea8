"""Two ResNets in PyTorch, under torchvision's names, so that the peer needs no torchvision."""

from collections.abc import Iterable

import torch
from torch import nn

WIDTHS = [64, 128, 256, 512]


def convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3, 1), nn.BatchNorm2d(width)
        projection = [convolution(inputs, width, 1, stride), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*(projection if stride > 1 else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * width
        self.conv1, self.bn1 = convolution(inputs, width, 1, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = convolution(width, outputs, 1, 1), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.append(convolution(inputs, outputs, 1, stride))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        y = self.bn3(self.conv3(y))
        return y.add_(self.downsample(x)).relu_()


class ResNet(nn.Sequential):
    def __init__(self, stages: Iterable[list[nn.Module]], features: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.relu, self.maxpool = nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        for number, blocks in enumerate(stages, 1):
            self.add_module(f"layer{number}", nn.Sequential(*blocks))
        self.avgpool, self.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()
        self.fc = nn.Linear(features, classes)


class ResNet18(ResNet):
    def __init__(self, classes: int = 1000) -> None:
        stages = ([Block(max(width // 2, 64), width), Block(width, width)] for width in WIDTHS)
        super().__init__(stages, 512, classes)


class ResNet50(ResNet):
    def __init__(self, classes: int = 1000) -> None:
        def stage(width: int, blocks: int) -> list[nn.Module]:
            first = Bottleneck(64, 64, 1) if width == 64 else Bottleneck(2 * width, width, 2)
            return [first, *(Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))]

        super().__init__(map(stage, WIDTHS, [3, 4, 6, 3]), 2048, classes)
