"""A graph that Braze traces whole, as a part of one node."""

from typing import Any

from torch.fx import GraphModule, Node

from braze._core import Generator, from_dlpack
from braze._nodes import is_subgraph, resolve
from braze._segment import export
from braze._tracer import Recipe, Tracer


class Subgraph:
    def __init__(self, module: GraphModule, recipes: dict[Node, Recipe]) -> None:
        self._module = module
        self._recipes = recipes
        self.draws_random_numbers = any(each.draws_random_numbers for each in recipes.values())
        self.calls_back = any(each.calls_back for each in recipes.values())

    def trace(self, generator: Generator | None, *arguments: Any) -> Any:
        graph = self._module.graph
        values = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        for each in graph.nodes:
            if each.op == "get_attr" and not is_subgraph(each):
                values[each] = from_dlpack(export(getattr(self._module, each.target)))
        tracer = Tracer(self._recipes, values, generator)
        for each in self._recipes:
            tracer.value(each)
        return resolve(graph.output_node().args[0], tracer.value)
