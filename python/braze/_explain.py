"""What Braze makes of a model."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule

from braze._backend import Fallback, compile_with
from braze._segment import Segment

# It keeps an explanation from using up one of the model's recompilations. PyTorch 2.11 lacks it.
_ISOLATION = dict.fromkeys({"isolate_recompiles"} & inspect.signature(torch.compile).parameters.keys(), True)


@dataclass
class Explanation:
    fallbacks: list[Fallback] = field(default_factory=list)
    graphs: int = 0  # more than one means that Dynamo broke the graph
    kernels: int = 0
    plans: list[str] = field(default_factory=list, repr=False)  # each compiled piece, as C++'s `explain` prints it

    def __str__(self) -> str:
        if self.graphs == 0:
            return "Dynamo captured nothing, so all of it runs in PyTorch. torch._dynamo.explain says why."
        counts = f"Graphs: {self.graphs}. Compiled pieces: {len(self.plans)}. Kernels: {self.kernels}."
        lines = [f"  {each}" for each in self.fallbacks]
        return "\n".join([counts, "Runs in PyTorch:" if lines else "Nothing falls back.", *lines])


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Compiles the model afresh and calls it once. The fallbacks include those of the backward pass."""
    explanation = Explanation()

    class ExplainedSegment(Segment):
        is_explained = False

        def __call__(self, *values: Any) -> list[torch.Tensor]:
            if not self.is_explained:
                self.is_explained = True
                with contextlib.suppress(Exception):  # the call meets it again, and falls back
                    kernels, plan = self.explain(values)
                    explanation.kernels += kernels
                    explanation.plans.append(plan)
            return super().__call__(*values)

    def backend(module: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        explanation.graphs += 1
        return compile_with(module, example_inputs, explanation.fallbacks.extend, ExplainedSegment)

    with (
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
        torch._dynamo.config.patch(recompile_limit=torch._dynamo.config.accumulated_recompile_limit),
    ):
        torch.compile(_uncompiled(model), backend=backend, dynamic=False, **_ISOLATION)(*args, **kwargs)
    return explanation


def _uncompiled(model: Callable[..., Any]) -> Callable[..., Any]:
    original: Callable[..., Any] = getattr(model, "_orig_mod", model)
    # A copy of a module drops what `Module.compile` has left in it.
    return copy.copy(original) if getattr(original, "_compiled_call_impl", None) else original
