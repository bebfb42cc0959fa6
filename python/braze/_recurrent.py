"""`nn.LSTM`, `nn.GRU` and `nn.RNN` as loops.

PyTorch would write out every step, and forget the dropout between the layers. Here each direction of each layer is
one operator, and its gradient another.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.variables.builder import VariableBuilder
from torch.nn import functional

from braze import ops
from braze._core import Tensor, scan, vjp
from braze._registry import register

aten = torch.ops.aten
_library = torch.library.Library("braze", "FRAGMENT")
# `given` is each step's share of the gates. `first` is h, and an LSTM's c. It gives all h, and then the last state.
_ARGUMENTS = "str cell, bool reverse, Tensor given, Tensor[] first, Tensor[] weights, bool has_bias"
_library.define(f"recur({_ARGUMENTS}) -> Tensor[]")
_library.define(f"recur_backward({_ARGUMENTS}, Tensor[] cotangents) -> Tensor[]")


def _step(xp: Any, cell: str, given: Any, state: list[Any], weights: list[Any], has_bias: bool) -> list[Any]:
    """`xp` is `torch` or `ops`. The weights are those of h, any bias, and any projection."""
    own = state[0] @ xp.transpose(weights[0], 0, 1)
    own = own + weights[1] if has_bias else own
    if cell in ("tanh", "relu"):
        return [getattr(xp, cell)(given + own)]
    if cell == "gru":
        outer, inner = xp.chunk(given, 3, 1), xp.chunk(own, 3, 1)
        fresh = xp.tanh(outer[2] + xp.sigmoid(outer[0] + inner[0]) * inner[2])
        return [fresh + xp.sigmoid(outer[1] + inner[1]) * (state[0] - fresh)]
    gates = xp.chunk(given + own, 4, 1)
    c = xp.sigmoid(gates[1]) * state[1] + xp.sigmoid(gates[0]) * xp.tanh(gates[2])
    h = xp.sigmoid(gates[3]) * xp.tanh(c)
    return [h @ xp.transpose(weights[-1], 0, 1) if len(weights) > 1 + has_bias else h, c]


def _in_pytorch(
    cell: str, reverse: bool, given: Any, first: list[Any], weights: list[Any], has_bias: bool
) -> list[Any]:
    order = -1 if reverse else 1
    states = [first]
    for row in given.unbind()[::order]:
        states.append(_step(torch, cell, row, states[-1], weights, has_bias))
    return [torch.stack([each[0] for each in states[1:]][::order]), *(each.contiguous() for each in states[-1])]


@register(torch.ops.braze.recur)
def _in_braze(
    cell: str, reverse: bool, given: Tensor, first: list[Tensor], weights: list[Tensor], has_bias: bool
) -> list[Tensor]:
    def advance(*leaves: Tensor) -> list[Tensor]:
        state = _step(ops, cell, leaves[-1], list(leaves[:-1]), weights, has_bias)
        return [*state, state[0]]

    *last, outputs = scan(advance, first, [ops.flip(given, 0) if reverse else given])
    return [ops.flip(outputs, 0) if reverse else outputs, *last]


def _on_leaves(run: Callable[..., Any], cell: str, reverse: bool, states: int, has_bias: bool) -> Callable[..., Any]:
    return lambda given, *others: run(cell, reverse, given, list(others[:states]), list(others[states:]), has_bias)


def _backward_in_pytorch(
    cell: str, reverse: bool, given: Any, first: Any, weights: Any, has_bias: bool, cotangents: Any
) -> Any:
    _, pull = torch.func.vjp(_on_leaves(_in_pytorch, cell, reverse, len(first), has_bias), given, *first, *weights)
    return [each.clone(memory_format=torch.contiguous_format) for each in pull(cotangents)]


@register(torch.ops.braze.recur_backward)
def _backward_in_braze(
    cell: str, reverse: bool, given: Tensor, first: Any, weights: Any, has_bias: bool, cotangents: Any
) -> list[Tensor]:
    return vjp(_on_leaves(_in_braze, cell, reverse, len(first), has_bias), [given, *first, *weights], cotangents)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.cell, ctx.reverse, given, first, weights, ctx.has_bias = inputs
    ctx.states = len(first)
    ctx.save_for_backward(given, *first, *weights)


def _pull(ctx: Any, cotangents: list[Any]) -> Any:
    backward = functools.partial(torch.ops.braze.recur_backward, cotangents=cotangents)
    of_given, *others = _on_leaves(backward, ctx.cell, ctx.reverse, ctx.states, ctx.has_bias)(*ctx.saved_tensors)
    return None, None, of_given, others[: ctx.states], others[ctx.states :], None


def _fake(cell: str, reverse: bool, given: Any, first: list[Any], *_: Any) -> list[Any]:
    return [given.new_empty(given.shape[0], *first[0].shape), *(each.new_empty(each.shape) for each in first)]


def _fake_backward(cell: str, reverse: bool, given: Any, first: list[Any], weights: list[Any], *_: Any) -> list[Any]:
    return [each.new_empty(each.shape) for each in (given, *first, *weights)]


_library.impl("recur", _in_pytorch, "CompositeExplicitAutograd")
_library.impl("recur_backward", _backward_in_pytorch, "CompositeExplicitAutograd")
torch.library.register_fake("braze::recur", _fake, lib=_library)
torch.library.register_fake("braze::recur_backward", _fake_backward, lib=_library)
torch.library.register_autograd("braze::recur", _pull, setup_context=_save, lib=_library)


def _layers(cell: str, x: Any, hx: Any, params: list[Any], has_biases: bool, *settings: Any) -> tuple[Any, ...]:
    num_layers, dropout, train, bidirectional, batch_first = settings
    directions = 2 if bidirectional else 1
    count = len(params) // (num_layers * directions)
    x = x.transpose(0, 1) if batch_first else x
    lasts = []
    for layer in range(num_layers):
        x = functional.dropout(x, dropout) if layer > 0 and train and dropout > 0 else x
        outputs = []
        for place in range(layer * directions, (layer + 1) * directions):
            of_input, *weights = params[place * count : (place + 1) * count]
            given = functional.linear(x, of_input, weights.pop(1) if has_biases else None)
            first = [each[place].to(given.dtype) for each in (hx if cell == "lstm" else [hx])]
            output, *last = torch.ops.braze.recur(
                cell, place % directions == 1, given, first, [each.to(given.dtype) for each in weights], has_biases
            )
            outputs.append(output)
            lasts.append(last)
        x = torch.cat(outputs, 2)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*lasts, strict=True))


DECOMPOSITIONS = {
    getattr(aten, name).input: functools.partial(_layers, name.removeprefix("rnn_"))
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}


def admit_modules(backend: Callable[..., Any]) -> None:
    """Dynamo takes these modules only if `allow_rnn` is set. This sets it for one backend alone."""
    wrap_module = VariableBuilder.wrap_module

    def wrap(builder: Any, module: torch.nn.Module) -> Any:
        chosen = getattr(builder.tx.output.compiler_fn, "_torchdynamo_orig_backend", None)
        if not isinstance(module, torch.nn.RNNBase) or getattr(chosen, "compiler_fn", chosen) is not backend:
            return wrap_module(builder, module)
        with torch._dynamo.config.patch(allow_rnn=True):
            return wrap_module(builder, module)

    VariableBuilder.wrap_module = wrap
