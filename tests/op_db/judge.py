"""Compiles one sample of PyTorch's operator database, and holds the result against eager PyTorch."""

import enum
import functools
import math
from dataclasses import dataclass

import mpmath
import own_vjp
import torch
from torch._prims_common import check_significant_strides
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import braze

# PyTorch does not say which of several equal elements these point to. With each, where `dim` is among its arguments.
TIES = {"argsort": 0, "kthvalue": 1, "median": 0, "mode": 0, "nanmedian": 0, "sort": 0, "topk": 1}
NEIGHBOURS = 16


def equations_of(u, values, vh):
    """The values, the matrix that the factors multiply to, and what shows that they are orthonormal."""
    count = values.shape[-1]
    return (
        values,
        (u[..., :count] * values.unsqueeze(-2)) @ vh[..., :count, :],
        (u.mH @ u).detach(),
        (vh @ vh.mH).detach(),
    )


def eigen_equations(values, vectors):
    """The values in any order, the matrix that they belong to, and the lengths of the vectors."""
    matrix = torch.linalg.solve(vectors, vectors * values.unsqueeze(-2), left=False)
    return *power_sums(values), matrix, torch.linalg.vector_norm(vectors, dim=-2).detach()


def power_sums(values):
    """They fix the values, but for their order."""
    return tuple((values / 8).pow(power).sum(-1) for power in range(1, values.shape[-1] + 2))


# PyTorch's are off by up to 1e-6 in float64.
EXACT = {
    f"special.bessel_{kind}{order}": functools.partial(function, order)
    for kind, function in (("j", mpmath.besselj), ("y", mpmath.bessely))
    for order in (0, 1)
}
# Their vectors, or the order of their values, are not unique.
EQUATIONS = {
    "linalg.eig": eigen_equations,
    "linalg.eigvals": power_sums,
    "linalg.eigh": lambda values, vectors: equations_of(vectors, values, vectors.mH),
    "linalg.svd": equations_of,
    "svd": lambda u, values, v: equations_of(u, values, v.mH),
}


class Verdict(enum.IntEnum):
    """From best to worst. An entry has the worst verdict of its samples."""

    RIGHT = enum.auto()
    DISPUTED = enum.auto()  # an independent reference gives Braze's result, and not PyTorch's
    UNSUPPORTED = enum.auto()  # it needs the fallback
    UNTRACEABLE = enum.auto()  # torch.compile fails on it, or changes its result, before any backend
    WRONG = enum.auto()
    CRASH = enum.auto()


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""
    is_random: bool = False


@dataclass(frozen=True)
class Variant:
    dynamic: bool = False
    gradients: bool = False
    by_own_vjp: bool = False  # only the gradients are Braze's then


def judge(entry, sample, variant):
    """None if eager PyTorch rejects the sample, or it has no gradient and only that is asked for."""
    arguments = (sample.input, *sample.args), sample.kwargs
    operator = entry.op

    def call(args, kwargs):
        results = operator(*args, **kwargs)
        if entry.name in EQUATIONS:
            results = EQUATIONS[entry.name](*(results if isinstance(results, tuple) else [results]))
        # A result that is a view is taken by PyTorch. For its copy, Braze has to take it too.
        several = results if isinstance(results, tuple | list) else [results]
        copies = [each.clone() for each in several if isinstance(each, torch.Tensor)]
        return results, copies

    state = torch.get_rng_state()
    try:
        expected = run(call, arguments, variant)
    except Exception:
        return None
    if variant.by_own_vjp and not any(getattr(each, "grad_fn", None) for each in expected):
        return None
    is_uninitialized = getattr(entry, "has_nondeterministic_output", "empty" in entry.name)  # which 2.11 lacks
    is_random = is_uninitialized or not torch.equal(state, torch.get_rng_state())
    if variant.dynamic and entry.name == "nn.functional.batch_norm" and sample.input.dim() < 2:
        # By the luck of the heap, Dynamo then goes on, reports an absurd size, or crashes.
        return Outcome(Verdict.UNTRACEABLE, "PyTorch reads a second size from a fake tensor that has one")

    try:
        if variant.by_own_vjp:
            actual = run(call, arguments, variant, by_own_vjp=True)
        else:
            actual = run(compiled(call, "braze", variant, options={"fallback": False}), arguments, variant)
    except Exception as error:
        return Outcome(*blame(error, call, arguments, variant), is_random)
    difference = compare_kinds(actual, expected) or compare_strides(actual, expected, call, arguments)
    if not difference and not is_random:
        comparable = (without_ties(each, entry, sample) for each in (actual, expected))
        difference = compare_values(*comparable, lambda given: run(call, given, variant), arguments)
        if difference and entry.name in EXACT:
            exact = sample.input.detach().double().clone().apply_(lambda x: to_real(EXACT[entry.name](x)))
            if not differ(actual[:1], [exact.to(actual[0].dtype)]):
                return Outcome(Verdict.DISPUTED, f"mpmath gives Braze's result, {difference}")
        elif difference and variant.by_own_vjp:
            if follows_the_slope(actual, call, arguments) and not follows_the_slope(expected, call, arguments):
                return Outcome(Verdict.DISPUTED, f"finite differences give Braze's gradient, {difference}")
        elif difference and not differ(actual, run(compiled(call, "aot_eager", variant), arguments, variant)):
            return Outcome(Verdict.UNTRACEABLE, f"PyTorch's graph of it differs from eager as Braze does, {difference}")
    return Outcome(Verdict.WRONG if difference else Verdict.RIGHT, difference or "", is_random)


def to_real(number):
    return float(number.real) if number.imag == 0 else math.nan


def compiled(call, backend, variant, **settings):
    torch.compiler.reset()
    return torch.compile(call, backend=backend, fullgraph=True, dynamic=variant.dynamic, **settings)


def run(call, given, variant, by_own_vjp=False):
    """The results, the arguments as the call left them, and the gradients."""
    arguments = tree_map_only(torch.Tensor, exact_copy, given)
    results = tree_leaves(call(*arguments))
    tensors = [each for each in tree_leaves(arguments) if isinstance(each, torch.Tensor)]
    gradients = []
    ends = {place: each for place, each in enumerate(results) if isinstance(each, torch.Tensor) and each.requires_grad}
    if variant.gradients and ends:
        weights = list(map(weights_for, ends.values()))
        if by_own_vjp:
            fresh = tree_map_only(torch.Tensor, exact_copy, given)
            gradients = own_vjp.gradients(call, fresh, list(ends), weights, variant.dynamic)
        else:
            starts = [each for each in tensors if each.requires_grad]
            gradients = torch.autograd.grad(list(ends.values()), starts, weights, materialize_grads=True)
    return [*results, *tensors, *(each.to_dense().contiguous() for each in gradients)]


def weights_for(result):
    weights = torch.arange(result.numel()).remainder(7).sub(2).view(result.shape).to(result.dtype)
    return weights + 1j * weights.real.square().remainder(3) if result.is_complex() else weights


def follows_the_slope(values, call, arguments):
    """Whether the gradients that end `values` fit eager's finite difference in float64, along a fixed direction."""
    step = 1e-6

    def starts_of(given):
        return [each for each in tree_leaves(given) if getattr(each, "requires_grad", False)]

    def direction(like):
        return torch.arange(like.numel(), dtype=torch.float64).add(1).sin().view(like.shape)

    def moved(by):
        given = widened(arguments)
        for each in starts_of(given):
            each.data.add_(direction(each), alpha=by)
        return sum((each * weights_for(each).conj()).real.sum() for each in starts_of(call(*given)))

    slope = sum((each * direction(each)).real.sum() for each in values[-len(starts_of(arguments)) :])
    return bool(torch.isclose(slope, (moved(step) - moved(-step)) / (2 * step), rtol=1e-5, atol=1e-5))


def exact_copy(tensor, dtype=None):
    """With the same strides and offset, in a copy of the whole storage."""
    if tensor.layout != torch.strided:
        return tensor.detach().to(dtype, copy=True).requires_grad_(tensor.requires_grad)
    storage = tensor.detach().as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)
    copy = storage.to(dtype, copy=True).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return copy.detach().requires_grad_(tensor.requires_grad)


def is_inexact(dtype):
    return dtype.is_floating_point or dtype.is_complex


def widened(arguments):
    def widen(value):
        dtype = getattr(value, "dtype", value)
        if not isinstance(dtype, torch.dtype) or not is_inexact(dtype):
            return value
        wide = torch.promote_types(dtype, torch.float64)
        return exact_copy(value, wide) if isinstance(value, torch.Tensor) else wide

    return tree_map(widen, arguments)


def without_ties(values, entry, sample):
    """In the place of positions, the elements that they pick, and whether a position repeats."""
    if entry.name in (*TIES, "msort") and sample.input.requires_grad and not sample.kwargs.get("stable"):
        values = [*values[:-1], summed_over_equals(values[-1], sample.input)]
    if entry.name not in TIES:
        return values
    given = sample.args[TIES[entry.name] :]
    dim = sample.kwargs.get("dim", given[0] if given else -1)
    source = sample.input.detach()
    results = 1 if entry.name == "argsort" else 2
    if sample.kwargs.get("stable") or source.numel() <= 1 or (entry.name.endswith("median") and not given):
        return values

    def pick(positions):
        positions = positions if positions.dim() == source.dim() else positions.unsqueeze(dim)
        return source.gather(dim, positions), positions.sort(dim).values.diff(dim=dim) == 0

    return [pick(each) if number in (results - 1, 2 * results - 1) else each for number, each in enumerate(values)]


def summed_over_equals(gradient, source):
    groups = source.detach().unique(return_inverse=True)[1].flatten()
    sums = torch.zeros(len(groups), dtype=torch.float64).index_add(0, groups, gradient.flatten().double())
    return sums[groups].view(gradient.shape).to(gradient.dtype)


def blame(error, call, arguments, variant):
    cause = getattr(error, "inner_exception", error)
    lines = str(cause).strip().splitlines() or [""]
    if variant.by_own_vjp:
        verdicts = {own_vjp.UnsupportedError: Verdict.UNSUPPORTED, own_vjp.UntraceableError: Verdict.UNTRACEABLE}
        return verdicts.get(type(error), Verdict.CRASH), f"{type(error).__name__}: {lines[0]}"
    if isinstance(cause, braze.Error) and lines[0].startswith("The fallback is off"):
        return Verdict.UNSUPPORTED, lines[1].strip().partition(" (File ")[0]
    try:
        run(compiled(call, "aot_eager", variant), arguments, variant)
    except Exception:
        return Verdict.UNTRACEABLE, lines[0]
    return Verdict.CRASH, f"{type(cause).__name__}: {lines[0]}"


def compare_kinds(actual, expected):
    def kinds(values):
        return [(each.dtype, tuple(each.shape)) if isinstance(each, torch.Tensor) else type(each) for each in values]

    return None if kinds(actual) == kinds(expected) else f"gives {kinds(actual)} for {kinds(expected)}"


def compare_strides(actual, expected, call, arguments):
    """Where eager PyTorch and its fake tensors disagree, the code after a graph is compiled for the fake ones."""

    def mismatches(others):
        return {
            position
            for position, (ours, theirs) in enumerate(zip(actual, others, strict=False))
            if isinstance(ours, torch.Tensor) and ours.layout == torch.strided and not same_strides(ours, theirs)
        }

    wrong = mismatches(expected)
    if wrong:
        with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch._dispatch.python.enable_python_dispatcher():
            wrong &= mismatches(tree_leaves(call(*tree_map_only(torch.Tensor, mode.from_tensor, arguments))))
    return next((f"has the strides {actual[each].stride()} for {expected[each].stride()}" for each in wrong), None)


def same_strides(a, b):
    return check_significant_strides(a, b, only_cuda=False)[0]


def compare_values(actual, expected, eager, arguments):
    """Within `assert_close`'s default tolerance of eager's result, or else of the result in float64."""
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        difference = differ(ours, theirs)
        if difference and not is_as_exact(ours, theirs, eager, arguments, position):
            return f"result {position}: {difference}"
    return None


def differ(ours, theirs):
    try:
        torch.testing.assert_close(ours, theirs, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def is_as_exact(ours, theirs, eager, arguments, position):
    if not isinstance(ours, torch.Tensor) or not is_inexact(ours.dtype):
        return False
    try:
        exact = eager(widened(arguments))[position]
    except Exception:
        return False
    if not differ(ours, exact.to(ours.dtype)):
        return True
    # Where terms cancel, neither is that close. Then Braze's largest error must be of the order of eager's own. That
    # is a matter of luck in any one call, so it is also measured on inputs that differ in their last bits.
    finite = exact.isfinite() & theirs.isfinite()
    if differ(ours[~finite], theirs[~finite]):
        return False
    neighbours = [tree_map_only(torch.Tensor, nudged, arguments) for _ in range(NEIGHBOURS)]
    errors = [largest_error(eager(each)[position], eager(widened(each))[position]) for each in (arguments, *neighbours)]
    return bool((ours - exact)[finite].abs().max() <= 2 * max(errors))


def nudged(tensor):
    copy = exact_copy(tensor)
    if is_inexact(copy.dtype) and copy.layout == torch.strided and 0 not in copy.stride():
        copy.data.mul_(1 + torch.finfo(copy.dtype).eps * torch.randint_like(copy.real, -1, 2))
    return copy


def largest_error(result, exact):
    return (result - exact).abs().nan_to_num(0, 0).max()
