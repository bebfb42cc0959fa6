"""The option `freezing`: weights become Braze's constants, so that work on them alone is done once."""

import hashlib
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from braze._core import Tensor, constant, from_dlpack

_MARK = "braze_is_frozen"
# A checkpoint may be loaded now and then. What changes more often than this is state, and is read in every call.
_MOST_COPIES = 3


def mark_weights(module: GraphModule, written: set[int]) -> None:
    """For a graph with no backward pass. Dynamo calls parameters and buffers static."""
    inputs = module.graph.find_nodes(op="placeholder")
    for position in set(torch._guards.TracingContext.get().fw_metadata.static_input_indices) - written:
        inputs[position].meta[_MARK] = True


@dataclass
class _Copy:
    """A native tensor can have no weak reference."""

    tensor: Tensor


# By their contents, so the graphs of one model share them.
_copies: weakref.WeakValueDictionary[tuple[Any, ...], _Copy] = weakref.WeakValueDictionary()


def _copy_of(weight: torch.Tensor) -> _Copy:
    dense = weight.detach().resolve_neg().resolve_conj().contiguous()
    digest = hashlib.sha256(dense.reshape(-1).view(torch.uint8).cpu().numpy()).digest()
    key = (dense.dtype, dense.shape, dense.device, digest)
    return _copies.get(key) or _copies.setdefault(key, _Copy(constant(from_dlpack(torch._C._to_dlpack(dense)))))


@dataclass(slots=True)
class _Frozen:
    weight: weakref.ref[torch.Tensor]
    version: int | None  # an inference tensor has none
    copy: _Copy | None
    copies_made: int


class FrozenInputs:
    """Of one segment. Dynamo gives the same graph the weights of any module of that class, so each call looks."""

    def __init__(self, inputs: Sequence[Node], is_jitted: bool) -> None:
        self.positions = [position for position, node in enumerate(inputs) if is_jitted and node.meta.get(_MARK)]
        self._others = sorted(set(range(len(inputs))) - set(self.positions))
        self._known: dict[int, _Frozen] = {}

    def substitute(self, values: Sequence[Any], export: Callable[[Any], Any]) -> list[Any]:
        """Whatever has no constant goes through `export`."""
        changed = list(values)
        for position in self._others:
            changed[position] = export(values[position])
        find = self._known.get
        for position in self.positions:
            weight = values[position]
            frozen = find(id(weight))
            if frozen is None or (frozen.version is not None and frozen.version != weight._version):
                frozen = self._freeze(weight, frozen.copies_made if frozen else 0)
            changed[position] = export(weight) if frozen.copy is None else frozen.copy.tensor
        return changed

    def _freeze(self, weight: torch.Tensor, copies_made: int) -> _Frozen:
        known, key = self._known, id(weight)
        version = None if weight.is_inference() else weight._version
        is_state = copies_made == _MOST_COPIES or (version is None and not isinstance(weight, torch.nn.Parameter))
        reference = weakref.ref(weight, lambda _: known.pop(key, None))
        known[key] = (
            _Frozen(reference, None, None, copies_made)
            if is_state
            else _Frozen(reference, version, _copy_of(weight), copies_made + 1)
        )
        return known[key]
