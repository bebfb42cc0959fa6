"""Random operators that the backward pass repeats. AOTAutograd wraps them to save and restore PyTorch's generator.

Braze saves a seed in the place of that state, and in both passes gives the operator a generator of its own from it.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import Node

from braze._core import Generator
from braze._nodes import EXTRA_INPUTS, example, is_item, resolve
from braze._segment import draw_state
from braze._tracer import Recipe, Tracer

WRAPPERS = (run_and_save_rng_state, run_with_rng_state)


def unwrap(wrapper: Node, choose: Callable[[Node], Recipe | str | None]) -> tuple[Node, Recipe] | str:
    """The node that takes the wrapper's place and its recipe, or why the wrapper stays."""
    graph = wrapper.graph
    saves = wrapper.target is run_and_save_rng_state
    operator, *args = wrapper.args[0 if saves else 1 :]
    with graph.inserting_before(wrapper):
        node = graph.call_function(operator, tuple(args), wrapper.kwargs)
    # AOTAutograd gives a wrapper no example.
    with torch._guards.detect_fake_mode(list(map(example, graph.nodes))), enable_python_dispatcher():
        node.meta["val"] = operator(*resolve(node.args, example), **resolve(node.kwargs, example))
        example_seed = torch.empty(2, dtype=torch.int64, device="cpu")
    recipe = choose(node)
    if not isinstance(recipe, Recipe):
        wrapper.meta["val"] = None if saves else example(node)
        graph.erase_node(node)
        return recipe or "it runs in Python"

    with graph.inserting_before(node):
        seed = graph.call_function(draw_state) if saves else wrapper.args[0]
    seed.meta["val"] = example_seed
    node.meta[EXTRA_INPUTS] = [*node.meta.get(EXTRA_INPUTS, ()), seed]
    for item in [each for each in wrapper.users if saves and is_item(each)]:
        item.replace_all_uses_with((seed, node)[item.args[1]])
        graph.erase_node(item)
    wrapper.replace_all_uses_with(node)
    graph.erase_node(wrapper)

    def run(tracer: Tracer, node: Node) -> object:
        return recipe.run(tracer.drawing_from(Generator(tracer.value(seed))), node)

    return node, replace(recipe, run=run, draws_random_numbers=False, is_seeded=True)
