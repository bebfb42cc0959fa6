"""Chooses how Braze traces each node: by its lowering, or else by PyTorch's decomposition of it."""

import copy
import re
from dataclasses import replace
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import guard_scalar

from braze import (
    _binding,
    _callbacks,
    _checkpoint,
    _composites,
    _decomposition,
    _devices,
    _higher_order,
    _numbers,
    _strided,
)
from braze._core import Tensor
from braze._layout import is_dense
from braze._nodes import SUBGRAPH, example, is_item, is_number, is_write, root_of
from braze._probe import ITEM, object_to_recipe, object_to_values
from braze._registry import Lowering, find_lowering
from braze._subgraph import Subgraph
from braze._symbolic import has_hint
from braze._tracer import Recipe, Tracer

aten = torch.ops.aten

# These read a number or check one. They compute no tensor, so they are no fallback.
_BOOKKEEPING = frozenset(
    {aten._local_scalar_dense, aten._assert_async, aten._assert_scalar, aten.sym_constrain_range}
    | {aten.sym_constrain_range_for_size, aten.sym_size, aten.sym_numel, aten.sym_stride, aten.sym_storage_offset}
)
_ALLOCATIONS = frozenset({aten.empty_strided, aten.new_empty_strided})
# How many elements these give, or write, can depend on values.
_VALUE_DEPENDENT = frozenset(
    {aten.nonzero.default, aten.masked_select.default, aten._unique2.default, aten.bincount.default}
    | {aten.repeat_interleave.Tensor, aten.index.Tensor, aten.index_put.default}
)


# On a GPU these stay with PyTorch, since for some of them Braze would copy the operands to the host.
_HOST_ROUTINES = re.compile(r"aten::_?(fft_[cr]2|linalg_(?!vector_norm|cross)|cholesky|lu_unpack|triangular_solve)")
_FUSED_ATTENTION = re.compile(r"aten::_scaled_dot_product_(flash|efficient|cudnn)_attention")


class Support:
    """The recipes of the nodes that Braze traces, and for each operator that it leaves to PyTorch, why."""

    def __init__(self, module: GraphModule, graph: Graph, enclosing: tuple[Any, ...] = ()) -> None:
        self.recipes: dict[Node, Recipe] = {}
        self.refusals: dict[Node, str] = {}
        self._enclosing = enclosing
        self._higher_order: dict[Any, Recipe | str] = {}
        _tidy(module, graph)
        for node in list(graph.nodes):
            if node.op != "call_function" or node._erased:
                continue
            if node.target in _checkpoint.WRAPPERS:
                self._unwrap(node)
                continue
            choice = self._try_to_choose(node)
            if isinstance(choice, Recipe):
                self.recipes[node] = choice
            elif choice is not None:
                self.refusals[node] = choice
        for node in _strided.needing_real_storage(graph, self.recipes):
            del self.recipes[node]
            self.refusals[node] = "`as_strided` may read its storage past its own elements"

    def _unwrap(self, wrapper: Node) -> None:
        unwrapped = _checkpoint.unwrap(wrapper, self._try_to_choose)
        if isinstance(unwrapped, str):
            self.refusals[wrapper] = unwrapped
        else:
            self.recipes.update([unwrapped])

    def _try_to_choose(self, node: Node) -> Recipe | str | None:
        try:
            return self._choose(node)
        except Exception as error:  # PyTorch can run the node, whatever has gone wrong here
            return summarize(error)

    def _choose(self, node: Node) -> Recipe | str | None:
        if is_item(node):
            return ITEM if node.args[0] in self.recipes else None
        if is_number(node) and (recipe := _numbers.choose(node)):
            return recipe
        if _numbers.reads_a_float(node) and any(map(_higher_order.exists, self._enclosing)):
            return _numbers.FLOAT_AS_TENSOR
        if _higher_order.wraps_one(node):
            return "its body writes to an outside tensor"
        if _higher_order.exists(node.target):
            return object_to_values(node) or self._choose_higher_order(node)
        if _callbacks.exists(node) and not is_known(node.target):
            return object_to_values(node) or _check(node, _callbacks.choose(node))
        if not isinstance(node.target, OpOverload):
            return None if is_number(node) else "Braze has no such operator"
        if node.target.overloadpacket in _BOOKKEEPING or _devices.is_transfer(node):
            return None
        if objection := object_to_values(node):
            return objection
        if _HOST_ROUTINES.match(node.target.name()) and _devices.device_of(node) != _devices.CPU:
            return "on a GPU, factorizations and FFTs are left to PyTorch"
        if _FUSED_ATTENTION.match(node.target.name()) and _devices.attends_faster_in_pytorch(_devices.device_of(node)):
            return "on a GPU, plain attention is left to PyTorch's fused kernels"
        if node.target in _strided.OPERATORS:
            return _strided.choose(node)
        if node.target.overloadpacket in _ALLOCATIONS and not is_dense(example(node)):
            return None
        if is_write(node) and not (node.target is aten.copy_.default and root_of(node.args[0]).op == "placeholder"):
            return "it writes to its arguments"
        lowering = find_lowering(node.target)
        choice = _check(node, _lowering_recipe(lowering)) if lowering else "Braze has no such operator"
        if isinstance(choice, str) and lowering and node.target in _VALUE_DEPENDENT:
            return choice if self._enclosing else replace(_lowering_recipe(lowering), reads_values=True)
        if isinstance(choice, str) and _decomposition.exists(node.target) and node.target not in self._enclosing:
            decomposed = self._decompose(node)
            return decomposed if isinstance(decomposed, Recipe) or not lowering else choice
        return choice

    def _decompose(self, node: Node) -> Recipe | str:
        try:
            module = _decomposition.trace(node)
        except Exception as error:  # a decomposition may raise anything for arguments that it does not cover
            return f"Braze has no such operator, and PyTorch cannot decompose it: {str(error).partition(chr(10))[0]}"
        parts = self._subgraph(module, node.target, "it decomposes into")
        return parts if isinstance(parts, str) else _check(node, _decomposition.recipe(parts))

    def _choose_higher_order(self, node: Node) -> Recipe | str:
        def support(module: GraphModule) -> Subgraph | str:
            return self._subgraph(GraphModule(module, copy.deepcopy(module.graph)), node.target, "it holds")

        key = _higher_order.repeats(node)
        if key not in self._higher_order:
            self._higher_order[key] = _check(node, _higher_order.choose(node, support))
        return self._higher_order[key]

    def _subgraph(self, module: GraphModule, owner: Any, relation: str) -> Subgraph | str:
        parts = Support(module, module.graph, (*self._enclosing, owner))
        for part in module.graph.nodes:
            if part.op == "call_function" and part not in parts.recipes:
                return f"{relation} {part.target}, and {parts.refusals.get(part, 'that runs in Python')}"
        return Subgraph(module, parts.recipes)


def is_known(operator: Any) -> bool:
    return isinstance(operator, OpOverload) and (
        torch._library.utils.is_builtin(operator) or bool(find_lowering(operator)) or _decomposition.exists(operator)
    )


def summarize(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _tidy(module: GraphModule, graph: Graph) -> None:
    for node in graph.nodes:
        if node.op == "get_attr" and isinstance(getattr(module, node.target, None), GraphModule):
            node.meta[SUBGRAPH] = getattr(module, node.target)
    _composites.restore(graph)
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(node)
    for node in graph.find_nodes(op="call_function", target=aten.copy_.default):
        node.replace_all_uses_with(node.args[0])
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        if node.args[1] is aten._linalg_check_errors.default:
            _drop_token(graph, node)


def _drop_token(graph: Graph, node: Node) -> None:
    """Nodes are run in their order, used or not, so a check needs no token."""
    token, operator, *arguments = node.args
    for item in list(node.users):
        item.replace_all_uses_with(token)
        graph.erase_node(item)
    with graph.inserting_before(node):
        graph.call_function(operator, tuple(arguments), node.kwargs).stack_trace = node.stack_trace
    graph.erase_node(node)


def _check(node: Node, recipe: Recipe | str) -> Recipe | str:
    """A float or a truth that varies is made a constant, at the price of a guard, if the recipe needs one."""
    if isinstance(recipe, str):
        return recipe
    objection = object_to_recipe(node, recipe, {}, trusts_sizes=node.target not in _VALUE_DEPENDENT)
    if objection is None:
        return recipe
    varying = [each for each in node.all_input_nodes if isinstance(example(each), torch.SymFloat | torch.SymBool)]
    if not varying or not all(has_hint(example(each)) for each in varying):
        return objection
    if object_to_recipe(node, recipe, {each: example(each).node.hint for each in varying}):
        return objection
    constants = {each: guard_scalar(example(each)) for each in varying}
    return replace(recipe, run=lambda tracer, node: recipe.run(tracer.assuming(constants), node))


def _lowering_recipe(lowering: Lowering) -> Recipe:
    def run(tracer: Tracer, node: Node) -> Any:
        implied = {"generator": tracer.generator}
        if isinstance(example(node), torch.Tensor):
            implied["dtype"] = example(node).dtype
        if _binding.takes(lowering, "is_contiguous"):
            implied["is_contiguous"] = example(node.all_input_nodes[0]).is_contiguous()
        arguments = _binding.name_arguments(node.target, *tracer.arguments(node))
        result = _binding.call(lowering, node.target, arguments, implied)
        if isinstance(result, Tensor) and (result.dtype, implied.get("dtype")) == (torch.float32, torch.float64):
            # Where integers give floats, Braze makes f32 and PyTorch its default dtype.
            widened = {name: each.to(torch.float64) for name, each in arguments.items() if isinstance(each, Tensor)}
            return _binding.call(lowering, node.target, arguments | widened, implied)
        return result

    return Recipe(run, _binding.takes(lowering, "generator"))
