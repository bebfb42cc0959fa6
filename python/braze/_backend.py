"""The backend that Dynamo calls."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.autograd import forward_ad
from torch.fx import GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from braze import _checkpoint, _composites, _overlap, _statistics
from braze._core import Error
from braze._partition import partition
from braze._segment import Segment
from braze._support import Support

_VMAP_MODE = torch._C._dispatch_key_parse("VmapMode")


@dataclass(frozen=True)
class Fallback:
    """A call of an operator that runs in PyTorch."""

    operator: str
    reason: str
    source: str  # the line of Python that it comes from, if known

    def __str__(self) -> str:
        return f"{self.operator}: {self.reason}" + (f" ({self.source})" if self.source else "")


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="braze")` calls. With the option `fallback` off, what Braze lacks is an error."""
    if mode is not None:
        raise Error(f"Braze has no modes, and got mode={mode!r}")
    unknown = dict(options or {})
    may_fall_back = unknown.pop("fallback", True)
    if unknown or not isinstance(may_fall_back, bool):
        raise Error(f"Braze's one option is `fallback`, which is True or False, and it got {options}")
    return compile_with(module, example_inputs, _allow if may_fall_back else _forbid, Segment)


def compile_with(
    module: GraphModule,
    example_inputs: Sequence[Any],
    on_fallbacks: Callable[[list[Fallback]], None],
    segment_type: Callable[..., Segment],
) -> Callable[..., Any]:
    numbers = itertools.count()
    written: set[int] = set()

    def compile_graph(aten_module: GraphModule, _inputs: Sequence[Any]) -> Callable[..., Any]:
        graph = copy.deepcopy(aten_module.graph)
        support = Support(aten_module, graph)
        on_fallbacks([Fallback(_name_of(node), why, _source_of(node)) for node, why in support.refusals.items()])
        host = partition(
            graph,
            support.recipes,
            lambda *nodes: segment_type(f"segment_{next(numbers)}", support.recipes, *nodes),
        )
        host.set_codegen(_BoxedCodeGen())
        forward = GraphModule(aten_module, host).forward

        def run(values: list[Any]) -> Any:
            if not _carries_more_than_elements(values):
                return forward(values)
            why = "its inputs are batched, or have tangents"
            if any(node.target in _checkpoint.WRAPPERS for node in graph.nodes):
                raise Error(f"Braze cannot repeat the random numbers of a checkpoint in this call: {why}")
            on_fallbacks([Fallback("a whole call", why, "")])
            return aten_module(*values)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def compile_forward(aten_module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        written.update(_overlap.written_inputs(len(example_inputs)))
        return compile_graph(aten_module, inputs)

    compiler = aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=compile_graph,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=_statistics.DECOMPOSITIONS,
        keep_inference_input_mutations=True,
    )
    with _composites.kept_whole():
        compiled = compiler(module, example_inputs)

    def run_in_pytorch(*inputs: Any) -> Any:
        on_fallbacks(
            [Fallback("a whole call", "an input that it writes overlaps others, and not as it did at first", "")]
        )
        return module(*inputs)

    return _overlap.checked(compiled, run_in_pytorch, example_inputs, written)


def _carries_more_than_elements(values: list[Any]) -> bool:
    """Dynamo does not guard against these, and DLPack would lose them."""
    if forward_ad._current_level < 0 and not torch._C._dispatch_tls_is_dispatch_key_included(_VMAP_MODE):
        return False
    tensors = [each for each in values if isinstance(each, torch.Tensor)]
    return any(not torch._C._has_storage(each) or forward_ad.unpack_dual(each).tangent is not None for each in tensors)


def _allow(_fallbacks: list[Fallback]) -> None:
    pass


def _forbid(fallbacks: list[Fallback]) -> None:
    if fallbacks:
        raise Error("\n  ".join(["The fallback is off, and Braze cannot compile", *map(str, dict.fromkeys(fallbacks))]))


def _name_of(node: Node) -> str:
    """A higher-order operator that wraps a single one goes by the name of that."""
    wrapped = [each for each in node.args if hasattr(each, "_schema")]
    return str(wrapped[0] if wrapped else node.target)


def _source_of(node: Node) -> str:
    frames = [line.strip() for line in (node.stack_trace or "").splitlines() if line.lstrip().startswith("File ")]
    return frames[-1] if frames else ""
