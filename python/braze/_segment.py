"""A run of nodes as one jitted function."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import Node

from braze._core import Dim, Error, Function, Generator, Tensor, from_dlpack, on_stream, to_dlpack
from braze._devices import CPU, device_of, follow_pytorch
from braze._freezing import FrozenInputs
from braze._layout import laid_out_like
from braze._nodes import example, is_integer, is_write, root_of
from braze._sizes import paired_sizes
from braze._tracer import Recipe, Tracer

if TYPE_CHECKING:
    from braze._recovery import Recovery

take_over = torch._C._from_dlpack
_lend = torch._C._to_dlpack
# DLPack loses PyTorch's lazy bits: that a tensor is zero and has no memory, or is the negative or the conjugate
# of its memory.
_is_zero = torch.Tensor._is_zerotensor
_is_negated = torch.Tensor.is_neg


def in_calling_order(inputs: Sequence[Node]) -> list[Node]:
    """A `Function` takes its integers last."""
    return sorted(inputs, key=is_integer)


def export(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return _lend(value.clone() if _is_lazy(value) else value)


def _is_lazy(tensor: torch.Tensor) -> bool:
    return _is_zero(tensor) or _is_negated(tensor) or tensor.is_conj()  # type: ignore[no-any-return]


def _is_real_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_complex()


def draw_state() -> torch.Tensor:
    """A state for Braze's generator from PyTorch's, so that `torch.manual_seed` holds."""
    return torch.empty(2, dtype=torch.int64, device="cpu").random_(0, 1 << 62)


class Segment:
    """Takes the values of `inputs`, runs `nodes`, and gives the values of `outputs`."""

    def __init__(
        self, name: str, recipes: Mapping[Node, Recipe], inputs: list[Node], nodes: list[Node], outputs: list[Node]
    ) -> None:
        self.__name__ = name
        self._draws = any(recipes[node].draws_random_numbers for node in nodes)
        draws = self._draws  # the function must not refer to this object, or neither would be freed

        def trace(values: list[Any]) -> list[Any]:
            generator = Generator(values.pop(0)) if draws else None
            _equate_sizes(inputs, values)
            tracer = Tracer(recipes, dict(zip(inputs, values, strict=True)), generator)
            for node in nodes:
                tracer.value(node)
            return [laid_out_like(tracer.value(node), example(node)) for node in outputs]

        symbolic = list(map(symbolic_dims, [None] * draws + [example(node) for node in inputs]))
        device = device_of(nodes[0])
        self._gpu = None if device == CPU else device
        takes_only_reals = not draws and all(_is_real_tensor(example(node)) for node in inputs)
        self._frozen = FrozenInputs(inputs, is_jitted=not recipes[nodes[0]].reads_values)
        self.is_usual = takes_only_reals and self._gpu is None and not self._frozen.positions
        written = {root_of(node.args[0]) for node in nodes if is_write(node)}
        self._written = [position for position, node in enumerate(inputs) if root_of(node) in written]
        # On a GPU, PyTorch answers a bad index by ending the context.
        self.may_run_again = self._gpu is None and not any(recipes[node].calls_back for node in nodes)
        self.recovery: Recovery | None = None
        self.function = _Unjitted(trace) if recipes[nodes[0]].reads_values else Function(trace, name, symbolic, device)

    def __call__(self, *values: Any) -> list[torch.Tensor]:
        if not self.is_usual and self.recovery and self.recovery.has_refused(values):
            return self.recovery.run_in_pytorch(values)
        try:
            # The usual call enters no further Python function, since each costs about as much as a tiny kernel.
            if self.is_usual and not any(map(_is_zero, values)) and not any(map(_is_negated, values)):
                capsules = self.function(list(map(_lend, values)))
            elif self._gpu is None:
                capsules = self.function(self._arguments(values))
            else:
                capsules = on_stream(self._gpu, follow_pytorch(self._gpu), self.function, self._arguments(values))
        except Exception as error:
            if self.recovery is None:
                raise
            return self.recovery.recover(self, values, error)
        return list(map(take_over, capsules))

    def explain(self, values: Sequence[Any]) -> tuple[int, str]:
        """Compiles as a call would, and runs nothing."""
        with torch.random.fork_rng(devices=[]):
            return self.function.explain(self._arguments(values))

    def _arguments(self, values: Sequence[Any]) -> list[Any]:
        if any(isinstance(values[each], torch.Tensor) and _is_lazy(values[each]) for each in self._written):
            raise Error(
                "Braze cannot write to a negated or conjugate view, or to a tensor that PyTorch knows to be zero"
            )
        given = self._frozen.substitute(values, export)
        return [export(draw_state()), *given] if self._draws else given


class _Unjitted:
    """Stands for a `Function`, and runs each operator at once."""

    def __init__(self, body: Callable[[list[Any]], list[Tensor]]) -> None:
        self._body = body

    def __call__(self, values: list[Any]) -> list[object]:
        results = self._body([each if isinstance(each, int | float) else from_dlpack(each) for each in values])
        return list(map(to_dlpack, results))

    def explain(self, _values: list[Any]) -> tuple[int, str]:
        return 0, "# an operator whose result has a shape that depends on values, outside jit"


def symbolic_dims(value: Any) -> list[int]:
    sizes = value.shape if isinstance(value, torch.Tensor) else ()
    return [dim for dim, size in enumerate(sizes) if isinstance(size, torch.SymInt) and not size.node.expr.is_number]


def _equate_sizes(inputs: list[Node], values: list[Any]) -> None:
    """Tells the trace which sizes PyTorch knows to be equal. Comparing two symbols makes them one."""
    known: dict[Any, Dim] = {}
    for node, value in zip(inputs, values, strict=True):
        for size, dim in paired_sizes(example(node), value):
            bool(known.setdefault(size.node.expr, dim) == dim)
