"""The backend that Dynamo calls."""

import copy
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from unittest import mock

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis, SkipFrame
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.autograd import forward_ad
from torch.fx import GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from braze import (
    _bags,
    _composites,
    _direct_call,
    _eager_dtypes,
    _eager_layout,
    _freezing,
    _overlap,
    _ownership,
    _recurrent,
    _statistics,
)
from braze._core import Error
from braze._partition import partition, replay
from braze._recovery import Recovery
from braze._segment import Segment
from braze._support import Support, summarize

_VMAP_MODE = torch._C._dispatch_key_parse("VmapMode")
_DEFAULT_OPTIONS = {"fallback": True, "freezing": False}
_log = logging.getLogger("braze")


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
    chosen = {**_DEFAULT_OPTIONS, **(options or {})}
    if chosen.keys() != _DEFAULT_OPTIONS.keys() or not all(isinstance(each, bool) for each in chosen.values()):
        raise Error(f"Braze's options are `fallback` and `freezing`, each True or False, and it got {options}")
    return compile_with(module, example_inputs, _allow if chosen["fallback"] else None, Segment, chosen["freezing"])


_recurrent.admit_modules(backend)


def compile_with(
    module: GraphModule,
    example_inputs: Sequence[Any],
    on_fallbacks: Callable[[list[Fallback]], None] | None,
    segment_type: Callable[..., Segment],
    freezes: bool = False,
) -> Callable[..., Any]:
    """With no `on_fallbacks`, the fallback is off."""
    compiler = _GraphCompiler(on_fallbacks, segment_type, _ownership.choose(module))
    written: set[int] = set()
    is_plain_mode = _direct_call.is_plain_mode(example_inputs)
    direct: Callable[..., Any] | None = None

    def compile_forward(aten_module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        written.update(_overlap.written_inputs(len(example_inputs)))
        return compiler.compile(aten_module, inputs)

    def compile_inference(aten_module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        nonlocal direct
        if freezes:
            _freezing.mark_weights(aten_module, _overlap.written_inputs(len(example_inputs)))
        needs_none = is_plain_mode and _direct_call.needs_no_wrappers(module, example_inputs, aten_module)
        run = compile_forward(aten_module, inputs)
        direct = run if needs_none and not compiler.calls_pytorch else None
        return run

    def trace(**settings: Any) -> Callable[..., Any]:
        return aot_autograd(  # type: ignore[no-any-return]
            fw_compiler=compile_forward,
            inference_compiler=compile_inference,
            bw_compiler=compiler.compile,
            partition_fn=min_cut_rematerialization_partition,
            keep_inference_input_mutations=True,
            **settings,
        )(module, example_inputs)

    _eager_dtypes.correct(module)
    try:
        with _eager_layout.corrected(module), _composites.kept_whole(on_fallbacks is not None), _checks_kept():
            compiled = trace(decompositions=_statistics.DECOMPOSITIONS | _bags.DECOMPOSITIONS)
    except Exception as error:
        if on_fallbacks is None or isinstance(error, RestartAnalysis | SkipFrame):
            raise
        compiled = trace()  # exactly as `aot_eager` does
        _log.warning("Braze could trace a graph only with PyTorch's own operators and layouts: %s", summarize(error))

    if direct is not None:
        return lambda *inputs: direct([*inputs])

    def run_in_pytorch(*inputs: Any) -> Any:
        why = "an input that it writes overlaps others, and not as it did at first"
        compiler.report([Fallback("a whole call", why, "")])
        return module(*inputs)

    return _overlap.checked(compiled, run_in_pytorch, example_inputs, written)


class _GraphCompiler:
    """Compiles the forward and the backward graph that AOTAutograd makes of one graph of Dynamo's."""

    def __init__(
        self,
        on_fallbacks: Callable[[list[Fallback]], None] | None,
        segment_type: Callable[..., Segment],
        is_copied: Callable[[Node], bool],
    ) -> None:
        self._may_fall_back = on_fallbacks is not None
        self.report = on_fallbacks or _forbid
        self._segment_type = segment_type
        self._is_copied = is_copied
        self._numbers = itertools.count()
        self.calls_pytorch = False

    def compile(self, module: GraphModule, _inputs: Sequence[Any]) -> Callable[..., Any]:
        graph = copy.deepcopy(module.graph)
        support = Support(module, graph)
        self.calls_pytorch |= bool(support.refusals) or any(each.calls_back for each in support.recipes.values())
        self.report([fallback_of(node, why) for node, why in support.refusals.items()])

        def make_segment(*nodes: list[Node]) -> Segment:
            return self._segment_type(f"segment_{next(self._numbers)}", support.recipes, *nodes)

        def make_replay(inputs: list[Node], nodes: list[Node], outputs: Any) -> Callable[..., Any]:
            return GraphModule(module, replay(inputs, nodes, outputs, support.recipes, make_segment)).forward  # type: ignore[no-any-return]

        def make_recovering_segment(*nodes: list[Node]) -> Segment:
            segment = make_segment(*nodes)
            if self._may_fall_back:
                segment.recovery = Recovery(partial(make_replay, *nodes), partial(self._report_failure, "a piece"))
            return segment

        @cache
        def in_pytorch() -> Callable[..., Any]:
            nodes = [node for node in graph.nodes if node.op not in ("placeholder", "output")]
            return make_replay(graph.find_nodes(op="placeholder"), nodes, graph.output_node().args[0])

        try:
            host = partition(graph, support.recipes, make_recovering_segment, self._is_copied)
            host.set_codegen(_BoxedCodeGen())
            forward = GraphModule(module, host).forward
        except Exception as error:
            if not self._may_fall_back:
                raise
            self._report_failure("a whole graph", error)
            forward = make_boxed_func(in_pytorch())

        def run(values: list[Any]) -> Any:
            if not _carries_more_than_elements(values):
                return forward(values)
            self.report([Fallback("a whole call", "its inputs are batched, or have tangents", "")])
            return in_pytorch()(*values)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _report_failure(self, part: str, error: Exception) -> None:
        """`explain` makes one call, and so does not show what fails in a later one."""
        _log.warning("Braze failed to compile %s, which runs in PyTorch: %s", part, summarize(error))
        self.report([Fallback(part, summarize(error), "")])


def _checks_kept() -> AbstractContextManager[Any]:
    """PyTorch 2.11 takes the check for a singular matrix for dead code."""
    kept = torch.fx.node._side_effectful_functions | {torch.ops.aten._linalg_check_errors.default}
    return mock.patch.object(torch.fx.node, "_side_effectful_functions", kept)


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


def fallback_of(node: Node, reason: str) -> Fallback:
    return Fallback(_name_of(node), reason, _source_of(node))


def _name_of(node: Node) -> str:
    """A higher-order operator that wraps a single one goes by the name of that."""
    wrapped = [each for each in node.args if hasattr(each, "_schema")]
    return str(wrapped[0] if wrapped else node.target)


def _source_of(node: Node) -> str:
    frames = [line.strip() for line in (node.stack_trace or "").splitlines() if line.lstrip().startswith("File ")]
    return frames[-1] if frames else ""
