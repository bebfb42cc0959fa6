"""Holds random programs through torch.compile(backend="braze"), with the fallback off, against eager PyTorch."""

import argparse
import gc
import logging
import multiprocessing
import os
import sys
import traceback
import warnings
from types import SimpleNamespace

import torch
from helpers import strict, strides_of
from random_programs import is_symbolic, value_of, write_program
from torch.nn import functional

# For programs with a softmax, relative to the largest element: Braze's own under BRAZE_CHECK.
TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-10}


def draw_input(described, program, call):
    shape = [value_of(size, call) for size in described.shape]
    stored = [*(shape[dim] for dim in described.order), described.gap]
    if described.positions_below:
        elements = torch.randint(value_of(described.positions_below, call), stored)
    else:
        elements = torch.randint(-3, 4, stored, dtype=program.dtype)
    tensor = elements[..., 0].permute([described.order.index(dim) for dim in range(len(shape))]).detach()
    for dim, size in enumerate(described.shape):
        if is_symbolic(size):
            torch._dynamo.maybe_mark_dynamic(tensor, dim)
    return tensor.requires_grad_(program.has_gradients and tensor.is_floating_point())


def results_and_gradients(function, inputs):
    results = function(*inputs)
    ends, starts = ([each for each in tensors if each.requires_grad] for tensors in (results, inputs))
    if not ends:
        return results, ()
    generator = torch.Generator().manual_seed(0)
    weights = [torch.randint(-2, 3, each.shape, dtype=each.dtype, generator=generator) for each in ends]
    return results, torch.autograd.grad(ends, starts, weights, materialize_grads=True)


def eager_attention(query, *others, **settings):
    """PyTorch's kernel gives garbage for a query with two strides of 1, such as the windows of `unfold`."""
    result = functional.scaled_dot_product_attention(query, *others, **settings)
    if query.stride(-1) != 1 or 1 not in query.stride()[:-1]:
        return result
    dense = query.clone(memory_format=torch.contiguous_format)
    return torch.empty_like(result).copy_(functional.scaled_dot_product_attention(dense, *others, **settings))


def define(program, functions):
    names = {"torch": torch, "F": functions}
    exec(program.source, names)
    return names["program"]


def check_program(seed):
    """Raises if Braze fails on it, or is wrong."""
    program = write_program(seed)
    eager = define(program, SimpleNamespace(**vars(functional) | {"scaled_dot_product_attention": eager_attention}))
    torch.compiler.reset()
    torch.default_generator.manual_seed(seed)
    compiled = strict(define(program, functional))
    for call in program.calls:
        sizes = torch.empty(call["n"], call["m"])
        torch._dynamo.maybe_mark_dynamic(sizes, [0, 1])
        inputs = [sizes, *(draw_input(each, program, call) for each in program.inputs)]
        (ours, our_gradients), (theirs, their_gradients) = (
            results_and_gradients(each, inputs) for each in (compiled, eager)
        )
        for actual, expected in zip((*ours, *our_gradients), (*theirs, *their_gradients), strict=True):
            tolerance = 0 if program.is_exact else TOLERANCES[program.dtype] * max(1, expected.abs().max().item())
            torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)
        strides = [list(map(strides_of, each)) for each in (ours, theirs)]
        if strides[0] != strides[1]:
            complaint = f"the strides are {strides[0]} for {strides[1]}"
            # At symbolic sizes PyTorch's fake tensors lose the strides of dimensions of size 1, which break ties.
            assert len(program.calls) > 1 and any(1 in each.shape for each in theirs), complaint
            print(f"Seed {seed} has the right values, and {complaint}.", flush=True)


def report(seed, failure, failures):
    failures.value += 1
    print(f"Seed {seed}:\n{write_program(seed)}\n{failure}\n", flush=True)


def check_from(seed, end, failures):
    torch.set_num_threads(1)
    while seed.value < end:
        try:
            check_program(seed.value)
        except Exception as error:
            report(seed.value, "".join(traceback.format_exception_only(error)), failures)
        seed.value += 1
        if seed.value % 100 == 0:
            print(f"Up to seed {seed.value}, {failures.value} failed.", flush=True)


def prepare():
    os.environ["BRAZE_CHECK_BOUNDS"] = "1"
    warnings.simplefilter("ignore")
    torch._logging.set_logs(all=logging.CRITICAL)
    torch.set_num_threads(1)
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0.0  # it times the guards, for a log
    # In a build for CUDA a backward pass starts threads, after which a child of a fork can run none.
    torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2, requires_grad=not torch.version.cuda))
    gc.freeze()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=3000)
    parser.add_argument("first_seed", type=int, nargs="?", default=1000)
    options = parser.parse_args()
    prepare()

    # The programs run in a child, so that a crash is one failure among the others.
    context = multiprocessing.get_context("fork")
    seed, failures = context.Value("q", options.first_seed), context.Value("q", 0)
    end = options.first_seed + options.count
    while seed.value < end:
        child = context.Process(target=check_from, args=(seed, end, failures), daemon=True)
        child.start()
        child.join()
        if seed.value < end:
            report(seed.value, f"The process ended with {child.exitcode}.", failures)
            seed.value += 1
    print(f"Of {options.count} programs, {failures.value} failed.")
    sys.exit(failures.value > 0)


if __name__ == "__main__":
    main()
