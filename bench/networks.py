"""Training steps of whole networks, written once for PyTorch and JAX. networks.cpp has them in C++."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness import Inputs

NAMES = ["resnet_step", "mobilenet_step", "unet_step", "lstm_step"]
MOMENTUM, RATE = 0.9, 1e-3
BATCH, TOKENS, WIDTH, LENGTH = 32, 1000, 256, 35
# MobileNetV2 for small images: the expansion, channels, blocks and stride of each stage.
MOBILE_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 1),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]

# Gives the network's next weight, which has that shape and starts with that spread around that mean.
Weight = Callable[[tuple[int, ...], float, float], Any]


@dataclass(frozen=True)
class Networks:
    """The fields are what the two spell differently. Images are [batch, channels, height, width]."""

    conv: Callable[[Any, Any, int, int], Any]  # with a stride and groups, and padded by half of its window
    conv_transpose: Callable[[Any, Any], Any]  # of 2 x 2, with that stride
    batch_norm: Callable[[Any, Any, Any], Any]
    relu: Callable[[Any], Any]
    relu6: Callable[[Any], Any]
    max_pool: Callable[[Any], Any]
    join: Callable[[Any, Any], Any]  # along the channels
    two_lstms: Callable[[Any, list[Any]], Any]
    cross_entropy: Callable[[Any, Any], Any]  # the classes are the second dimension

    def workload(self, name: str, inputs: Inputs) -> tuple[Callable[..., Any], list[Any], tuple[Any, Any]]:
        """The loss, the weights, and the batch."""
        network = getattr(self, name.removesuffix("_step"))
        if name == "lstm_step":
            batch = inputs.integers(TOKENS, LENGTH, BATCH), inputs.integers(TOKENS, LENGTH * BATCH)
        elif name == "unet_step":
            batch = inputs.normal(8, 3, 64, 64), inputs.integers(4, 8, 64, 64)
        else:
            batch = inputs.normal(BATCH, 3, 32, 32), inputs.integers(10, BATCH)
        weights: list[Any] = []

        def draw(shape: tuple[int, ...], spread: float, mean: float) -> Any:
            weights.append(inputs.normal(*shape) * spread + mean)
            return weights[-1]

        def loss(given: list[Any], x: Any, labels: Any) -> Any:
            remaining = given[::-1]
            return self.cross_entropy(network(lambda *_: remaining.pop(), x), labels)

        network(draw, batch[0])
        return loss, weights, batch

    def matrix(self, weight: Weight, *shape: int) -> Any:
        return weight(shape, 1 / math.sqrt(math.prod(shape[1:])), 0)

    def linear(self, weight: Weight, x: Any, outputs: int) -> Any:
        return x @ self.matrix(weight, outputs, x.shape[-1]).T + weight((outputs,), 0.1, 0)

    def normed(self, weight: Weight, x: Any, outputs: int, window: int, stride: int = 1, groups: int = 1) -> Any:
        y = self.conv(x, self.matrix(weight, outputs, x.shape[1] // groups, window, window), stride, groups)
        return self.batch_norm(y, weight((outputs,), 0.1, 1), weight((outputs,), 0.1, 0))

    def resnet(self, weight: Weight, x: Any) -> Any:
        x = self.relu(self.normed(weight, x, 64, 3))
        for width in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = width // x.shape[1]
            y = self.normed(weight, self.relu(self.normed(weight, x, width, 3, stride)), width, 3)
            x = self.relu(y + (x if stride == 1 else self.normed(weight, x, width, 1, stride)))
        return self.linear(weight, x.mean((2, 3)), 10)

    def mobilenet(self, weight: Weight, x: Any) -> Any:
        x = self.relu6(self.normed(weight, x, 32, 3))
        for expansion, width, blocks, stride in MOBILE_STAGES:
            for block in range(blocks):
                wide = x.shape[1] * expansion
                y = x if expansion == 1 else self.relu6(self.normed(weight, x, wide, 1))
                y = self.relu6(self.normed(weight, y, wide, 3, stride if block == 0 else 1, wide))
                y = self.normed(weight, y, width, 1)
                x = y if block == 0 else x + y
        return self.linear(weight, self.relu6(self.normed(weight, x, 1280, 1)).mean((2, 3)), 10)

    def unet(self, weight: Weight, x: Any) -> Any:
        def twice(y: Any, width: int) -> Any:
            return self.relu(self.normed(weight, self.relu(self.normed(weight, y, width, 3)), width, 3))

        skips = []
        for width in (16, 32, 64):
            skips.append(twice(x, width))
            x = self.max_pool(skips[-1])
        x = twice(x, 128)
        for skip in skips[::-1]:
            width = skip.shape[1]
            x = twice(self.join(skip, self.conv_transpose(x, self.matrix(weight, 2 * width, width, 2, 2))), width)
        return self.conv(x, self.matrix(weight, 4, 16, 1, 1), 1, 1)

    def lstm(self, weight: Weight, tokens: Any) -> Any:
        x = weight((TOKENS, WIDTH), 1, 0)[tokens]
        shapes = [(4 * WIDTH, WIDTH), (4 * WIDTH, WIDTH), (4 * WIDTH,), (4 * WIDTH,)] * 2
        return self.linear(
            weight, self.two_lstms(x, [weight(shape, 0.05, 0) for shape in shapes]).reshape(-1, WIDTH), TOKENS
        )
