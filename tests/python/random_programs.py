"""Writes seeded programs in which views meet products, convolutions, attention, scans, sorts and scatters.

A program grows from its result to its inputs: each step is asked for a shape, and asks for those of its operands. A
size is the text of an expression, in which `n` and `m` change from one call to the next.
"""

import math
import random
from dataclasses import dataclass

import torch

# From 8 rows and columns on, a product fills a tile. The others give tails, and several tiles.
LARGE_SIZES = (8, 9, 12, 16, 17, 24, 33)
SMALL_SIZES = (1, 2, 3, 4)
# No view makes an input larger than this, which keeps a program quick.
MOST_ELEMENTS = 30_000


@dataclass(frozen=True)
class Input:
    shape: list[str]
    order: list[int]  # of its dimensions in memory
    gap: int  # the stride of the innermost
    positions_below: str | None  # set for an index


@dataclass(frozen=True)
class Program:
    source: str
    inputs: list[Input]
    calls: list[dict[str, int]]  # `n` and `m` in each
    dtype: torch.dtype
    has_gradients: bool
    is_exact: bool  # it computes only small integers

    def __str__(self):
        inputs = [f"x{number}: {each}" for number, each in enumerate(self.inputs)]
        settings = f"{self.dtype}, {'with' if self.has_gradients else 'no'} gradients, called at {self.calls}"
        return "\n".join([self.source, *inputs, settings])


def value_of(size, call):
    return eval(size, {}, call)


def is_symbolic(size):
    return not size.isdigit()


def write_program(seed):
    return Writer(seed).program()


def replaced(shape, dim, *sizes):
    return [*shape[:dim], *sizes, *shape[dim + 1 :]]


def folded(size):
    return size if "n" in size or "m" in size else str(eval(size))


class Writer:
    """A step gives an expression of the shape that it is asked for, or None if it cannot."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choice, self.between = self.random.choice, self.random.randint
        self.dtype = self.choice([torch.float32] * 7 + [torch.float64, torch.bfloat16, torch.int64])
        self.is_wide = self.dtype in (torch.float32, torch.float64)
        self.has_gradients = self.is_wide and self.chance(0.35)
        self.calls = [{name: self.choice(LARGE_SIZES) for name in "nm"} for _ in range(2 if self.chance(0.25) else 1)]
        if self.calls[1:] == self.calls[:1]:
            self.calls[1]["n"] += 1
        # A second operator would meet the roundings of a narrow first one.
        self.operators_left = 2 if self.dtype != torch.bfloat16 and self.chance(0.25) else 1
        self.must_be_exact = not self.is_wide
        self.is_exact = True
        self.lines, self.inputs, self.values = [], [], {}

    def program(self):
        shape = [*(self.small() for _ in range(self.choice([0, 0, 1, 2]))), self.large(), self.large()]
        results = [self.viewed(shape, self.between(0, 2), self.operator)]
        if self.chance(0.2):
            results.append(self.choice(list(self.values)))
        names = ", ".join(f"x{number}" for number in range(len(self.inputs)))
        # The copy makes Braze take the last views, which PyTorch would otherwise.
        body = ["n, m = sizes.shape"] * (len(self.calls) > 1) + self.lines
        body.append(f"return [{', '.join(f'{each}.clone()' for each in results)}]")
        source = "\n    ".join([f"def program(sizes, {names}):", *body])
        return Program(source, self.inputs, self.calls, self.dtype, self.has_gradients, self.is_exact)

    def chance(self, probability):
        return self.random.random() < probability

    def small(self):
        return str(self.choice(SMALL_SIZES))

    def large(self):
        if len(self.calls) > 1 and self.chance(0.6):
            return self.choice("nm")
        return self.small() if self.chance(0.08) else str(self.choice(LARGE_SIZES))

    def least(self, size):
        return min(value_of(size, call) for call in self.calls)

    def has_room(self, shape, factor):
        counts = (math.prod(value_of(size, call) for size in shape) for call in self.calls)
        return max(counts) * factor <= MOST_ELEMENTS

    def any_dim(self, shape):
        """Mostly one of the two that a tile lies along."""
        return self.between(max(len(shape) - 2, 0) if self.chance(0.7) else 0, len(shape) - 1)

    def assign(self, steps, shape, *arguments):
        expression = None
        while expression is None:
            expression = self.choice(steps)(shape, *arguments)
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        self.values[name] = shape, self.is_exact
        return name

    def input(self, shape, positions_below=None):
        order = list(range(len(shape)))
        if self.chance(0.2):
            self.random.shuffle(order)
        self.inputs.append(Input(shape, order, 2 if self.chance(0.1) else 1, positions_below))
        return f"x{len(self.inputs) - 1}"

    def viewed(self, shape, count, source):
        shape = list(map(folded, shape))
        if count == 0:
            return source(shape)
        views = [self.flip, self.flip, self.step, self.narrow, self.expand, self.diagonal, self.unfold, self.roll]
        views += [self.pad, self.transpose, self.transpose, self.select, self.reshape, self.elementwise]
        return self.assign(views, shape, lambda inner: self.viewed(inner, count - 1, source))

    def operand(self, shape, exact=False):
        """`exact` is for an operator that compares elements, and would make much of a rounding."""

        def source(shape):
            earlier = [name for name, each in self.values.items() if each == (shape, True)]
            if earlier and self.chance(0.3):
                return self.choice(earlier)
            return self.operator(shape) if self.operators_left and self.chance(0.6) else self.input(shape)

        outer, self.must_be_exact = self.must_be_exact, self.must_be_exact or exact
        name = self.viewed(shape, self.choice([0, 1, 1, 1, 2]), source)
        self.must_be_exact = outer
        return name

    def small_operand(self, shape):
        """For an exponent, where the large result of another operator would magnify each rounding."""
        return self.viewed(shape, self.between(0, 2), self.input)

    def index(self, shape, bound):
        name = self.input(list(map(folded, shape)), bound)
        return f"{name}.flip({self.any_dim(shape)})" if self.chance(0.3) else name

    def operator(self, shape):
        self.operators_left -= 1
        operators = [self.product] * 3 + [self.convolution, self.attention] * 2 + [self.scan, self.sort, self.scatter]
        return self.assign(operators, shape)

    # The views. `of` gives a tensor of a shape.

    def flip(self, shape, of):
        return f"{of(shape)}.flip({sorted({self.any_dim(shape) for _ in range(self.choice([1, 1, 2]))})})"

    def step(self, shape, of):
        dim, step = self.any_dim(shape), self.between(2, 3)
        if not self.has_room(shape, step):
            return None
        source = of(replaced(shape, dim, f"({shape[dim]}) * {step}"))
        return f"{source}[{':, ' * dim}{self.between(0, step - 1)}::{step}]"

    def narrow(self, shape, of):
        dim, before, after = self.any_dim(shape), self.between(0, 3), self.between(1, 3)
        return f"{of(replaced(shape, dim, f'{shape[dim]} + {before + after}'))}[{':, ' * dim}{before}:-{after}]"

    def expand(self, shape, of):
        return f"{of(replaced(shape, self.any_dim(shape), '1'))}.expand({', '.join(shape)})"

    def diagonal(self, shape, of):
        dim, offset = self.any_dim(shape), self.between(-2, 2)
        if not self.has_room([*shape, shape[dim]], 2):
            return None
        square = replaced(shape, dim, f"{shape[dim]} + {max(-offset, 0)}", f"{shape[dim]} + {max(offset, 0)}")
        return f"{of(square)}.diagonal({offset}, {dim}, {dim + 1}).movedim(-1, {dim})"

    def unfold(self, shape, of):
        if len(shape) < 2:
            return None
        dim, step = self.between(0, len(shape) - 2), self.between(1, 3)
        source = of(replaced(shape[:-1], dim, f"({shape[dim]} - 1) * {step} + {shape[-1]}"))
        return f"{source}.unfold({dim}, {shape[-1]}, {step})"

    def roll(self, shape, of):
        return f"{of(shape)}.roll({self.choice([-5, -1, 1, 2, 8])}, {self.any_dim(shape)})"

    def pad(self, shape, of):
        dim, before, after = self.any_dim(shape), self.between(-1, 2), self.between(0, 2)
        inner = f"{shape[dim]} - {before + after}"
        if self.least(inner) <= 2:
            return None
        margins = [0, 0] * (len(shape) - 1 - dim) + [before, after]
        repeats_elements = before >= 0 and len(shape) - len(margins) // 2 in (1, 2) and len(margins) <= 6
        modes = [f"mode={each!r}" for each in ("reflect", "replicate", "circular") if repeats_elements]
        return f"F.pad({of(replaced(shape, dim, inner))}, {margins}, {self.choice(['value=0', 'value=1', *modes])})"

    def transpose(self, shape, of):
        if len(shape) < 2:
            return None
        first, second = self.between(0, len(shape) - 2), len(shape) - 1
        swapped = replaced(replaced(shape, first, shape[second]), second, shape[first])
        return f"{of(swapped)}.transpose({first}, {second})"

    def select(self, shape, of):
        dim = self.between(0, len(shape))
        if not self.has_room(shape, 3):
            return None
        return f"{of([*shape[:dim], '3', *shape[dim:]])}.select({dim}, {self.between(-1, 1)})"

    def reshape(self, shape, of):
        if len(shape) < 2:
            return None
        dim = self.between(0, len(shape) - 2)
        return f"{of([*shape[:dim], shape[dim + 1], shape[dim], *shape[dim + 2 :]])}.reshape({', '.join(shape)})"

    def elementwise(self, shape, of):
        return self.choice(["-{}", "{} * 2", "{} + 1"]).format(of(shape))

    # The operators.

    def product(self, shape):
        depth = self.large()
        if len(shape) == 1:
            return f"{self.operand([*shape, depth])} @ {self.operand([depth])}"
        *batch, rows, columns = shape
        left = self.operand([*batch, rows, depth])
        form = self.choice(["matmul", "matmul", "shared", "linear", "einsum"])
        if form == "linear":
            return f"F.linear({left}, {self.operand([columns, depth])}, {self.operand([columns])})"
        if form == "einsum":
            return f"torch.einsum('...ik,...jk->...ij', {left}, {self.operand([*batch, columns, depth])})"
        return f"{left} @ {self.operand([*batch * (form == 'matmul'), depth, columns])}"

    def convolution(self, shape):
        if len(shape) < 2 or len(shape) > 4 or not self.dtype.is_floating_point:
            return None
        # A tensor of two dimensions has no batch. The channels get one of the large sizes.
        batch, (channels, *extents) = shape[: len(shape) > 2], shape[len(shape) > 2 :]
        is_swapped = len(extents) == 2 and self.chance(0.7)
        if is_swapped:
            channels, extents[0] = extents[0], channels
        groups = 2 if not is_symbolic(channels) and int(channels) % 2 == 0 and self.chance(0.3) else 1
        depth, kernel = self.choice([1, 3, 8]), [str(self.between(1, 3)) for _ in extents]
        stride, dilation, padding = self.between(1, 2), self.between(1, 2), self.between(0, 1)
        spans = [dilation * (int(each) - 1) + 1 - 2 * padding for each in kernel]
        is_transposed = self.chance(0.25)
        if is_transposed:
            stride, sizes = 1, [f"{size} + 1 - {span}" for size, span in zip(extents, spans, strict=True)]
            weight = [str(depth * groups), f"({channels}) // {groups}" if groups > 1 else channels, *kernel]
        else:
            sizes = [f"({size} - 1) * {stride} + {span}" for size, span in zip(extents, spans, strict=True)]
            weight = [channels, str(depth), *kernel]
        if min(map(self.least, sizes)) < 1:
            return None
        operands = self.operand([*batch, str(depth * groups), *sizes]), self.operand(weight)
        name = f"conv{'_transpose' * is_transposed}{len(extents)}d"
        settings = f"stride={stride}, padding={padding}, dilation={dilation}, groups={groups}"
        return f"F.{name}({', '.join(operands)}, {settings})" + ".transpose(1, 2)" * is_swapped

    def attention(self, shape):
        if len(shape) < 2 or self.must_be_exact:
            return None
        *batch, queries, width = shape
        keys, depth = self.large(), width if self.chance(0.7) else self.large()
        query, key = self.small_operand([*batch, queries, depth]), self.small_operand([*batch, keys, depth])
        value = self.operand([*batch, keys, width])
        form = self.choice(["", ", is_causal=True", ", attn_mask={}.detach()", ", attn_mask={} >= -1", "written out"])
        mask = self.small_operand([queries, keys]) if "{}" in form else None
        self.is_exact = False
        if form == "written out":
            return f"({query} @ {key}.mT * 0.125).softmax(-1) @ {value}"
        return f"F.scaled_dot_product_attention({query}, {key}, {value}, scale=0.125{form.format(mask)})"

    def scan(self, shape):
        dim, name = self.any_dim(shape), self.choice(["cumsum", "cumsum", "cummax", "cummin"])
        if name == "cumsum":
            return f"{self.operand(shape)}.cumsum({dim})"
        return f"{self.operand(shape, exact=True)}.{name}({dim}).values"

    def sort(self, shape):
        dim, descending = self.any_dim(shape), self.chance(0.5)
        source = self.operand(shape, exact=True)
        if self.chance(0.5):
            return f"{source}.sort(dim={dim}, descending={descending}, stable=True).values"
        return f"{self.operand(shape)}.gather({dim}, {source}.argsort(dim={dim}, descending={descending}, stable=True))"

    def scatter(self, shape):
        dim, count = self.any_dim(shape), self.large()
        spread = replaced(shape, dim, count)
        form = self.choice(["scatter_add", "index_add", "index_put", "amax"])
        if form == "amax" and self.has_gradients:  # equal elements share a gradient, which leaves the integers
            return None
        target, source = (self.operand(each, exact=form == "amax") for each in (shape, spread))
        if form == "index_put":
            indices = f"[{'None, ' * dim}{self.index([count], shape[dim])}]"
            return f"torch.ops.aten.index_put({target}, {indices}, {source}, True)"
        if form == "index_add":
            return f"{target}.index_add({dim}, {self.index([count], shape[dim])}, {source})"
        arguments = f"{dim}, {self.index(spread, shape[dim])}, {source}"
        return f"{target}.scatter_reduce({arguments}, 'amax')" if form == "amax" else f"{target}.{form}({arguments})"
