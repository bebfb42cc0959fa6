"""Rewrites a graph so that runs of the nodes that Braze traces become calls of segments."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from braze._devices import device_of
from braze._layout import is_dense
from braze._nodes import example, inputs_of, is_free, is_item, is_view, is_write, items_of, root_of, with_missing_inputs
from braze._segment import Segment, in_calling_order
from braze._symbolic import compute
from braze._tracer import Recipe

MakeSegment = Callable[[list[Node], list[Node], list[Node]], Segment]


def partition(
    graph: Graph,
    recipes: Mapping[Node, Recipe],
    make_segment: MakeSegment,
    is_copied: Callable[[Node], bool] = lambda _result: False,
) -> Graph:
    """A segment grows until PyTorch needs one of its results, or the device changes. Other nodes run before it.

    A view is never a result. PyTorch takes it again of the result or the input, so that the two share their storage.
    """
    return _Partitioner(recipes, make_segment, is_copied).run(graph.nodes)


def replay(
    inputs: list[Node], nodes: list[Node], outputs: Any, recipes: Mapping[Node, Recipe], make_segment: MakeSegment
) -> Graph:
    """The nodes as a graph that PyTorch runs, but for those that only Braze can. `outputs` is a tree."""
    seeded = [node for node in nodes if node in recipes and recipes[node].is_seeded]
    kept = {each: recipes[each] for node in seeded for each in (node, *items_of(node))}
    return _Partitioner(kept, make_segment, lambda _result: True).run_between(inputs, nodes, outputs)


class _Partitioner:
    def __init__(
        self, recipes: Mapping[Node, Recipe], make_segment: MakeSegment, is_copied: Callable[[Node], bool]
    ) -> None:
        self._recipes = recipes
        self._make_segment = make_segment
        self._is_copied = is_copied
        self._host = Graph()
        self._on_host: dict[Node, Node] = {}
        self._pending: dict[Node, None] = {}

    def run_between(self, inputs: list[Node], nodes: list[Node], outputs: Any) -> Graph:
        self._on_host = {each: self._host.placeholder(each.name) for each in inputs}
        ordered = dict.fromkeys(inputs)
        for node in nodes:
            ordered |= dict.fromkeys(with_missing_inputs(node, ordered))
        self.run(list(ordered)[len(inputs) :])
        self._flush()
        self._host.output(map_arg(outputs, self._emit))
        return self._host

    def run(self, nodes: Iterable[Node]) -> Graph:
        for node in nodes:
            if node not in self._recipes:
                if self._must_wait(node):
                    self._flush()
                self._emit(node)
            elif not is_free(node) and not is_item(node):
                self._add(node)
        return self._host

    def _add(self, node: Node) -> None:
        stands_alone = self._recipes[node].reads_values
        changes_device = device_of(node) != device_of(next(iter(self._pending), node))
        if stands_alone or changes_device or (is_write(node) and self._reads_as_another_dtype(node)):
            self._flush()
        self._pending |= dict.fromkeys([node, *items_of(node)])
        if stands_alone:
            self._flush()

    def _reads_as_another_dtype(self, write: Node) -> bool:
        """A plan cannot write to memory that it also takes with another dtype."""
        written = root_of(write.args[0])
        views = [each for each in self._beyond_repeated([written], lambda each: each.users) if is_view(each)]
        return bool(views) and any(
            root_of(each) is written and example(each).dtype != example(written).dtype
            for each in self._sources(self._pending)
        )

    def _is_repeated(self, node: Node) -> bool:
        return node in self._recipes and is_free(node)

    def _beyond_repeated(self, nodes: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
        """The nearest neighbours that are not repeated."""
        found: dict[Node, None] = {}
        stack = [each for node in nodes for each in neighbours(node)][::-1]
        while stack:
            node = stack.pop()
            if node not in found:
                found[node] = None
                stack.extend(neighbours(node) if self._is_repeated(node) else ())
        return [node for node in found if not self._is_repeated(node)]

    def _sources(self, nodes: Iterable[Node]) -> list[Node]:
        return self._beyond_repeated(nodes, inputs_of)

    def _must_wait(self, node: Node) -> bool:
        if node.op == "output" or is_write(node) or any(map(is_write, self._pending)):
            return True
        return any(source in self._pending for source in self._sources([node]))

    def _is_needed_later(self, node: Node) -> bool:
        return any(user not in self._pending for user in self._beyond_repeated([node], lambda each: each.users))

    def _emit(self, node: Node) -> Node:
        for each in () if node in self._on_host else with_missing_inputs(node, self._on_host):
            self._on_host[each] = self._host.node_copy(each, self._emit)
        return self._on_host[node]

    def _flush(self) -> None:
        if not self._pending:
            return
        nodes = list(self._pending)
        inputs = in_calling_order([source for source in self._sources(nodes) if source not in self._pending])
        outputs = [node for node in nodes if self._is_needed_later(node)]
        segment = self._make_segment(inputs, nodes, outputs)
        results = self._host.call_function(segment, tuple(map(self._emit, inputs)))
        for position, node in enumerate(outputs):
            result = self._host.call_function(operator.getitem, (results, position))
            result.meta["val"] = example(node)
            if not is_dense(example(node)):
                result = self._with_gaps(result)
            elif self._is_copied(node):
                result = self._host.call_function(torch.clone, (result,))
            self._on_host[node] = result
        self._pending = {}

    def _with_gaps(self, result: Node) -> Node:
        strides = compute(self._host, example(result).stride())
        return self._host.call_function(_restrided, (result, strides))


def _restrided(tensor: torch.Tensor, strides: list[Any]) -> torch.Tensor:
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
