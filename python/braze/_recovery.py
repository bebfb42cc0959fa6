"""What happens when a segment fails in a call: at a size that it cannot trace, say, or in a check of its values."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from braze._core import Error
from braze._segment import Segment

# As many as a function keeps plans. A call that is forgotten only fails to compile again.
_MOST_REFUSED = 128


class Recovery:
    """Runs the segment's nodes in PyTorch instead, if the failure has had no effect that this would repeat."""

    def __init__(self, make_replay: Callable[[], Callable[..., Any]], on_refusal: Callable[[Exception], None]) -> None:
        self._replay = functools.cache(make_replay)
        self._on_refusal = on_refusal
        self._refused: collections.deque[list[Any]] = collections.deque(maxlen=_MOST_REFUSED)

    def has_refused(self, values: Sequence[Any]) -> bool:
        return bool(self._refused) and _signature(values) in self._refused

    def run_in_pytorch(self, values: Sequence[Any]) -> list[torch.Tensor]:
        return self._replay()(*values)  # type: ignore[no-any-return]

    def recover(self, segment: Segment, values: Sequence[Any], error: Exception) -> list[torch.Tensor]:
        if not _compiles(segment, values):
            self._refused.append(_signature(values))
            segment.is_usual = False
            self._on_refusal(error)
            return self.run_in_pytorch(values)
        if not isinstance(error, Error) or not segment.may_run_again:
            raise error
        # A failed check has written nothing. It stands if PyTorch refuses these values too.
        try:
            return self.run_in_pytorch(values)
        except torch.linalg.LinAlgError as own:  # which programs catch
            raise own from None
        except Exception:
            raise error from None


def _compiles(segment: Segment, values: Sequence[Any]) -> bool:
    try:
        segment.explain(values)
    except Exception:
        return False
    return True


def _signature(values: Sequence[Any]) -> list[Any]:
    def describe(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return (value.shape, value.stride()) if value.layout == torch.strided else value.layout
        return None if isinstance(value, float) else value

    return list(map(describe, values))
