"""A model as a program, on top of `torch.export`."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.experimental import _config as symbolic_config
from torch.utils._pytree import tree_flatten_with_path, tree_leaves, tree_map_only

from braze import _composites, _eager_dtypes, _segment, _statistics, ops
from braze._backend import fallback_of
from braze._core import Error, Function, Generator, Program, Tensor, from_dlpack
from braze._devices import CPU, device_of
from braze._nodes import SYMBOLIC_NUMBERS, example, is_item, is_number, is_subgraph
from braze._sizes import Sizes
from braze._support import Support
from braze._tracer import Recipe, Tracer

aten = torch.ops.aten
_RESULT = OutputKind.USER_OUTPUT


def export(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    path: str | os.PathLike[str],
    dynamic_shapes: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    targets: Sequence[str] = (),
    cores: int | None = None,
) -> None:
    """Writes a program that `braze::runtime` runs with no Python and no compiler. See docs/deployment.md."""
    # Otherwise PyTorch would take one tensor that is given twice for one argument, and a size for never being 1.
    args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
    with torch.no_grad(), symbolic_config.patch(backed_size_oblivious=True):
        exported = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
        _eager_dtypes.correct(exported.graph_module)
        exported = exported.run_decompositions(_decompositions())
    whole = _WholeGraph(exported, tree_leaves((args, kwargs or {})))
    symbolic = [_segment.symbolic_dims(example(node)) for node in whole.arguments]
    Function(whole.trace, type(model).__name__, symbolic, whole.device).export_program(
        [_segment.export(value) for value in whole.arguments.values()],
        os.fspath(path),
        list(targets),
        cores,
        [node.name for node in whole.arguments],
        _result_names(exported, whole.outputs(_RESULT)),
    )


def load(path: str | os.PathLike[str]) -> Callable[..., list[torch.Tensor]]:
    """A program as a function of tensors, and then of integers. It is machine code: trust it as you would a library."""
    program = Program(os.fspath(path))
    return lambda *values: list(map(_segment.take_over, program([_segment.export(each) for each in values])))


def _decompositions() -> dict[Any, Callable[..., Any]]:
    """Leaves the operators that a backend of `torch.compile` sees."""
    in_parts = _collect_all_valid_cia_ops() - _composites.DECOMPOSITIONS.keys()
    return {operator: _get_decomp_for_cia(operator) for operator in in_parts} | _statistics.DECOMPOSITIONS


class _WholeGraph:
    """A graph with nothing left to Python. Weights and buffers are captured."""

    def __init__(self, exported: ExportedProgram, given: list[Any]) -> None:
        self._exported = exported
        self._graph = copy.deepcopy(exported.graph)
        self._support = Support(exported.graph_module, self._graph)
        inputs = dict(zip(self._graph.find_nodes(op="placeholder"), exported.graph_signature.input_specs, strict=True))
        passed = dict(zip([node for node in inputs if inputs[node].kind == InputKind.USER_INPUT], given, strict=True))
        varying = [node for node in passed if isinstance(example(node), (torch.Tensor, *SYMBOLIC_NUMBERS))]
        self.arguments = {node: passed[node] for node in _segment.in_calling_order(varying)}
        self._refuse_what_needs_python()

        stored = exported.state_dict | exported.constants
        self._fixed = passed | _capture({node: stored[spec.target] for node, spec in inputs.items() if spec.target})
        self._by_target = {spec.target or spec.arg.name: node for node, spec in inputs.items()}
        self._generator = Generator(from_dlpack(_segment.export(_segment.draw_state())))
        self.device = next((each for each in map(device_of, self._graph.nodes) if each != CPU), CPU)

    def _refuse_what_needs_python(self) -> None:
        reasons = {node: why for node in self._graph.nodes if (why := self._why_python_is_needed(node))}
        # Arithmetic on a number that is unknown is not the cause.
        causes = [node for node in reasons if not _is_about_numbers(node)] or list(reasons)
        if causes:
            lines = dict.fromkeys(str(fallback_of(node, reasons[node])) for node in causes)
            raise Error("\n  ".join(["A program cannot hold", *lines]))

    def _why_python_is_needed(self, node: Node) -> str | None:
        if recipe := self._support.recipes.get(node):
            return (
                "it calls Python"
                if recipe.calls_back
                else "its size depends on values"
                if recipe.reads_values
                else None
            )
        if node.op != "call_function" or is_item(node) or Sizes.answers(node):
            return None
        return self._support.refusals.get(node, "it reads values, or moves them to another device")

    def outputs(self, kind: OutputKind) -> list[Any]:
        pairs = zip(self._graph.output_node().args[0], self._exported.graph_signature.output_specs, strict=True)
        return [value for value, spec in pairs if spec.kind == kind]

    def trace(self, values: list[Any]) -> list[Tensor]:
        given = dict(zip(self.arguments, values, strict=True))
        sizes = Sizes(given)
        steps = [node for node in self._graph.nodes if node.op != "output" and not is_subgraph(node)]
        answered = dict.fromkeys(filter(Sizes.answers, steps), Recipe(lambda _, node: sizes.answer(node)))
        tracer = Tracer(answered | self._support.recipes, self._fixed | given, self._generator)
        for node in steps:
            sizes.learn(node, tracer.value(node))

        def tensor(value: Any) -> Tensor:
            value = tracer.value(value) if isinstance(value, Node) else value
            return ops.clone(value)

        # All are read before any is written, since one may be a view of another's target.
        specs = self._exported.graph_signature.output_specs
        outputs = zip(self._graph.output_node().args[0], specs, strict=True)
        computed = [(tensor(value), spec) for value, spec in outputs if _is_numeric(value)]
        for value, spec in computed:
            if spec.kind != _RESULT:
                tracer.value(self._by_target[spec.target]).copy_(value)
        sizes.require_symbolic()
        return [value for value, spec in computed if spec.kind == _RESULT]


def _is_numeric(result: Any) -> bool:
    return not isinstance(result, str | None)


def _is_about_numbers(node: Node) -> bool:
    return node.target is aten._assert_scalar.default or (
        is_number(node) and node.target is not aten._local_scalar_dense.default
    )


def _capture(tensors: dict[Node, torch.Tensor]) -> dict[Node, Tensor]:
    """Tied weights stay one tensor."""

    def place(tensor: torch.Tensor) -> tuple[Any, ...]:
        return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()

    captured = {place(each): from_dlpack(_segment.export(each.detach())) for each in tensors.values()}
    return {node: captured[place(each)] for node, each in tensors.items()}


def _result_names(exported: ExportedProgram, results: list[Any]) -> list[str]:
    """By where each lies in what the model returns, such as `logits`, `hidden.2` or `result0`."""
    leaves, _ = tree_flatten_with_path(exported.call_spec.out_spec.unflatten([torch.empty(0) for _ in results]))
    paths = [".".join(str(key).strip("[]'.") for key in path) or "0" for path, _ in leaves]
    names = ["result" + path if path[0].isdigit() else path for path in paths]
    return [name for name, result in zip(names, results, strict=True) if _is_numeric(result)]
