"""Networks in the words of described.hpp: six kinds by name, and random ones by seed.

python benchmarks/kinds.py signal
python benchmarks/kinds.py 17
"""

import argparse
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Layers = list[str]


@dataclass(frozen=True)
class Network:
    batch: int
    layers: Layers

    def __str__(self) -> str:
        return ", ".join(self.layers)


def conv(width: int, kernel: int, stride: int = 1, groups: int = 1) -> str:
    return f"Conv2d {width} k{kernel} s{stride} p{kernel // 2} g{groups}"


def conv_norm(width: int, kernel: int, stride: int = 1, groups: int = 1) -> Layers:
    return [conv(width, kernel, stride, groups) + " b0", "BatchNorm"]


def residual(body: Layers, projection: Sequence[str] = ()) -> Layers:
    return ["Fork", *body, *(["Swap", *projection] if projection else []), "Sum"]


def table(inputs: int, widths: Sequence[int], hidden: Layers, classes: int) -> Layers:
    body = [layer for width in widths for layer in (f"Linear {width}", *hidden)]
    return [f"Input {inputs}", *body, f"Linear {classes}"]


def signal(channels: int, length: int, stages: Sequence[tuple[int, int, Layers]]) -> Layers:
    layers = [f"Input {channels} 1 {length}"]
    for width, kernel, after in stages:
        layers += [f"Conv2d {width} k1x{kernel} p0x{kernel // 2}", *after]
    return [*layers, "GlobalAvgPool", "Linear 10"]


def convnext(image: int, stages: Sequence[tuple[int, int]], kernel: int = 7) -> Layers:
    layers = [f"Input 3 {image} {image}", f"Conv2d {stages[0][0]} k4 s4", "LayerNorm"]
    for number, (width, blocks) in enumerate(stages):
        layers += ["LayerNorm", f"Conv2d {width} k2 s2"] if number else []
        body = [conv(width, kernel, groups=width), "LayerNorm", conv(4 * width, 1), "GELU"]
        layers += residual([*body, conv(width, 1)]) * blocks
    return [*layers, "GlobalAvgPool", "LayerNorm", "Linear 100"]


def mobilenet(
    image: int, stages: Sequence[tuple[int, int, int]], expansion: int, act: str, kernel: int = 3
) -> Layers:
    inputs = 16
    layers = [f"Input 3 {image} {image}", *conv_norm(inputs, 3, 2), act]
    for width, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = expansion * inputs
            body = [*conv_norm(wide, 1), act, *conv_norm(wide, kernel, stride, wide), act]
            body += conv_norm(width, 1)
            layers += residual(body) if stride == 1 and inputs == width else body
            inputs = width
    return [*layers, *conv_norm(4 * inputs, 1), act, "GlobalAvgPool", "Linear 100"]


def resnet_stages(
    inputs: int, stages: Sequence[tuple[int, int]], bottleneck: bool, act: str, groups: int = 1
) -> Layers:
    layers = []
    for number, (width, blocks) in enumerate(stages):
        outputs = 4 * width if bottleneck else width
        for stride in [2 if number else 1] + [1] * (blocks - 1):
            if bottleneck:
                body = [*conv_norm(width, 1), act, *conv_norm(width, 3, stride, groups), act]
                body += conv_norm(outputs, 1)
            else:
                body = [*conv_norm(width, 3, stride), act, *conv_norm(width, 3)]
            changes = stride > 1 or inputs != outputs
            layers += [*residual(body, conv_norm(outputs, 1, stride) if changes else []), act]
            inputs = outputs
    return [*layers, "GlobalAvgPool"]


def small_resnet(image: int, width: int, blocks: int, act: str) -> Layers:
    stages = resnet_stages(width, [(width << i, blocks) for i in range(3)], False, act)
    return [f"Input 3 {image} {image}", *conv_norm(width, 3), act, *stages, "Linear 10"]


def bottleneck_resnet(image: int, width: int, blocks: Sequence[int], groups: int = 1) -> Layers:
    stem = [f"Input 3 {image} {image}", *conv_norm(width, 7, 2), "ReLU", "MaxPool2d k3 s2 p1"]
    stages = [(width << i, count) for i, count in enumerate(blocks)]
    return [*stem, *resnet_stages(width, stages, True, "ReLU", groups), "Linear 1000"]


KINDS = {
    "table": Network(256, table(100, [512, 512, 256], ["BatchNorm", "GELU", "Dropout 0.1"], 10)),
    "signal": Network(
        32,
        signal(
            4,
            2048,
            [
                (32, 9, ["Tanh", "AvgPool2d k1x2"]),
                (64, 7, ["Tanh", "AvgPool2d k1x2"]),
                (64, 5, ["Tanh", "AvgPool2d k1x2"]),
                (128, 3, ["Sigmoid"]),
            ],
        ),
    ),
    "convnext": Network(16, convnext(128, [(64, 2), (128, 2), (256, 2)])),
    "mobilenet": Network(
        32, mobilenet(128, [(24, 2, 2), (32, 3, 2), (64, 3, 2), (96, 2, 1)], 6, "ReLU")
    ),
    "resnet50": Network(8, bottleneck_resnet(224, 64, [3, 4, 6, 3])),
    "narrow": Network(128, small_resnet(32, 16, 3, "ReLU")),
}

ACTIVATIONS = ["ReLU", "ReLU", "ReLU6", "GELU", "SiLU", "Tanh", "Sigmoid"]


def draw_table(r: random.Random) -> Network:
    hidden = [*r.choice([[], ["BatchNorm"], ["LayerNorm"]]), r.choice(ACTIVATIONS)]
    hidden += r.choice([[], ["Dropout 0.2"]])
    widths = [r.choice([50, 64, 100, 128, 200, 256, 512, 1024]) for _ in range(r.randint(2, 5))]
    layers = table(r.randint(10, 800), widths, hidden, r.choice([2, 10, 100, 1000]))
    return Network(r.choice([32, 64, 128, 256, 512, 1024]), layers)


def draw_signal(r: random.Random) -> Network:
    after = [*r.choice([[], ["BatchNorm"]]), r.choice(ACTIVATIONS)]
    after += [r.choice(["AvgPool2d k1x2", "MaxPool2d k1x2", "AvgPool2d k1x4"])]
    width = r.choice([16, 20, 32, 48])
    kernels = [r.choice([3, 5, 7, 9, 11, 15]) for _ in range(r.randint(2, 4))]
    stages = [(width << min(i, 2), kernel, after) for i, kernel in enumerate(kernels)]
    layers = signal(r.choice([1, 3, 6, 12]), r.choice([500, 1024, 3000, 4096]), stages)
    return Network(r.choice([16, 32, 64]), layers)


def draw_convnext(r: random.Random) -> Network:
    width = r.choice([32, 40, 48, 64, 96])
    stages = [(width << i, r.randint(1, 3)) for i in range(r.randint(2, 3))]
    return Network(
        r.choice([8, 16, 32]), convnext(r.choice([64, 96, 128]), stages, r.choice([5, 7]))
    )


def draw_mobilenet(r: random.Random) -> Network:
    widths = sorted(r.sample([16, 24, 32, 40, 64, 80, 96], r.randint(3, 4)))
    stages = [(width, r.randint(1, 3), r.choice([1, 2, 2])) for width in widths]
    act = r.choice(["ReLU", "ReLU6", "SiLU"])
    layers = mobilenet(r.choice([32, 64, 96]), stages, r.choice([3, 4, 6]), act, r.choice([3, 5]))
    return Network(r.choice([16, 32, 64]), layers)


def draw_resnet(r: random.Random) -> Network:
    if r.random() < 0.5:
        sizes = r.choice([28, 32, 48]), r.choice([8, 12, 16, 24, 32]), r.randint(1, 3)
        return Network(r.choice([32, 64, 128]), small_resnet(*sizes, r.choice(ACTIVATIONS[:5])))
    blocks = [r.randint(1, 2) for _ in range(r.randint(3, 4))]
    layers = bottleneck_resnet(
        r.choice([64, 96, 128]), r.choice([32, 64]), blocks, r.choice([1, 8])
    )
    return Network(r.choice([8, 16, 32]), layers)


def draw_classic(r: random.Random) -> Network:
    """Plain stacks, some with two branches side by side."""
    image, width, act = r.choice([28, 32, 50, 64]), r.choice([6, 16, 20, 32]), r.choice(ACTIVATIONS)
    layers = [f"Input {r.choice([1, 3])} {image} {image}"]
    for stage in range(r.randint(2, 3)):
        body = [conv(width << stage, r.choice([3, 3, 5]))]
        if stage > 0 and r.random() < 0.4:
            body = ["Fork", *body, "Swap", conv(width, 1), "Concat"]
        norm = r.choice([[], [], ["BatchNorm"], ["LocalResponseNorm"]])
        layers += [*body, *norm, act, r.choice(["MaxPool2d k2", "MaxPool2d k3 s2", "AvgPool2d k2"])]
    head = ["Flatten", f"Linear {r.choice([84, 128, 500])}", act, "Dropout 0.5", "Linear 10"]
    return Network(r.choice([32, 64, 128]), [*layers, *head])


FAMILIES: list[Callable[[random.Random], Network]] = [
    draw_table,
    draw_signal,
    draw_convnext,
    draw_mobilenet,
    draw_resnet,
    draw_classic,
]


def family_of(seed: int) -> Callable[[random.Random], Network]:
    """In turn, so that any six seeds in a row have one of each."""
    return FAMILIES[seed % len(FAMILIES)]


def network(name: str) -> Network:
    """A kind's, or a seed's."""
    return KINDS[name] if name in KINDS else family_of(int(name))(random.Random(int(name)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", help=f"{', '.join(KINDS)}, or a seed")
    print(network(parser.parse_args().name))
