"""PyTorch's `flex_attention` and its backward operator. Their logarithms are to base 2."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx

from braze import _core, ops
from braze._core import Tensor
from braze._lowerings.gradients import share_of_attention
from braze._lowerings.normalization import widened
from braze._nodes import SUBGRAPH, example

Body = Callable[..., Any]

# PyTorch's block size when there is no mask.
_ONE_BLOCK = 1 << 30


def modules_of(node: Node) -> dict[Node, GraphModule]:
    """The `score_mod` and the `mask_mod`. Braze finds the derivative of the first for itself."""
    is_forward = node.target is torch.ops.higher_order.flex_attention
    score_mod, mask_mod = node.args[3 if is_forward else 7], node.args[4 if is_forward else 9][-1]
    return {score_mod: _for_wide_scores(score_mod.meta[SUBGRAPH]), mask_mod: mask_mod.meta[SUBGRAPH]}


def _for_wide_scores(module: GraphModule) -> GraphModule:
    """It was traced with the dtype of the query, and runs on float32 scores."""
    score, *others = map(example, module.graph.find_nodes(op="placeholder"))
    if score.dtype in (torch.float32, torch.float64):
        return module
    with torch._guards.detect_fake_mode(score), torch.no_grad():
        return make_fx(module)(
            score.float(), *(each.detach() if isinstance(each, torch.Tensor) else each for each in others)
        )


def _block_states(block_mask: list[Any], query: Tensor, key: Tensor) -> tuple[Tensor, int]:
    """PyTorch lists, for each row of blocks, those that are partial and those that are full."""
    lists, (height, width) = block_mask[2:6], map(int, block_mask[-3:-1])
    if min(height, width) >= _ONE_BLOCK:
        return ops.ones([1, 1, 1, 1], dtype=torch.uint8), _ONE_BLOCK
    columns = (key.size(2) + width - 1) // width
    states = ops.zeros([*lists[0].shape, columns], dtype=torch.uint8)
    for state, counts, indices in ((1, lists[0], lists[1]), (2, lists[2], lists[3])):
        if counts is not None:
            is_listed = (ops.arange(indices.size(-1)) < ops.unsqueeze(counts, -1)) & (indices < columns)
            places = ops.where(is_listed, indices, 0).to(torch.int64)
            states = ops.scatter_reduce(states, -1, places, (is_listed * state).to(torch.uint8), "amax")
    side = math.gcd(height, width)
    for dim, size, length in ((2, height, query.size(2)), (3, width, key.size(2))):
        states = ops.narrow(ops.repeat_interleave(states, size // side, dim), dim, 0, (length + side - 1) // side)
    return states, side


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Body,
    block_mask: list[Any],
    scale: float,
    _kernel_options: Any,
    score_captures: list[Any],
    mask_captures: list[Any],
) -> list[Tensor]:
    # On integers PyTorch truncates each weight, and the identity as the value gives the weights.
    is_whole = not query.dtype.is_floating_point
    output, *statistics = _core.flex_attention(
        query.to(torch.float32) if is_whole else query,
        key.to(torch.float32) if is_whole else key,
        ops.expand(ops.eye(key.size(2)), [*key.shape[:3], key.size(2)]) if is_whole else value,
        lambda *given: score_mod(*given, *score_captures),
        lambda *given: block_mask[-1](*given, *mask_captures),
        *_block_states(block_mask, query, key),
        scale,
    )
    if is_whole:
        output = output.to(value.dtype) @ ops.repeat_interleave(value, query.size(1) // value.size(1), 1)
    return [output, *(each / math.log(2) for each in statistics)]


def pull_back(*arguments: Any) -> list[Any]:
    query, key, value, output, logsumexp, of_output, of_logsumexp, score_mod, _, *rest = arguments
    block_mask, scale, options, score_captures, mask_captures = rest
    places = [i for i, each in enumerate(score_captures) if isinstance(each, Tensor) and each.dtype.is_floating_point]

    def forward(query: Tensor, key: Tensor, value: Tensor, *reals: Tensor) -> list[Tensor]:
        captures = [dict(zip(places, reals, strict=True)).get(i, each) for i, each in enumerate(score_captures)]
        own, own_logsumexp, _ = attend(
            query, key, value, score_mod, block_mask, scale, options, captures, mask_captures
        )
        weight = ops.exp2(own_logsumexp - ops.where(ops.isneginf(logsumexp), 0, logsumexp))
        return [share_of_attention(own, output, weight), weight / math.log(2)]

    cotangents = [None if of_output is None else widened(of_output), of_logsumexp]
    gradients = _core.vjp(forward, [query, key, value, *(score_captures[i] for i in places)], cotangents)
    return [*gradients[:3], list(map(dict(zip(places, gradients[3:], strict=True)).get, range(len(score_captures))))]
