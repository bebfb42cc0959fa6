"""Sweeps PyTorch's operator database through torch.compile(backend="braze"), with the fallback off."""

import argparse
import collections
import gc
import logging
import multiprocessing
import multiprocessing.connection
import os
import random
import signal
import sys
import warnings

import torch
from judge import Outcome, Variant, Verdict, judge
from torch.testing._internal import common_methods_invocations as database

DRAWN_DTYPES = (torch.float64, torch.bfloat16, torch.int64, torch.bool, torch.complex64)
# Of the float32 entries that are neither random nor uninitialized, a whole sweep must get this many right.
FEWEST_RIGHT = 600
FEWEST_RIGHT_GRADIENTS = 490  # with --vjp, where an entry with no gradient does not count
SLICE_LUCK = 0.9  # a slice may draw more than its share of the others
# The largest entry takes a few minutes, so one that takes this long hangs.
ENTRY_SECONDS = 1800


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="entries, such as nn.functional.gelu; all if none is given")
    parser.add_argument("--samples", type=int, help="draw this many float32 samples of each entry, and not all")
    parser.add_argument("--others", type=int, default=4, help="samples to draw in each other dtype (%(default)s)")
    parser.add_argument("--only", help="of the other dtypes, only this one, such as complex64")
    parser.add_argument("--entries", type=int, help="draw this many entries")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dynamic", action="store_true", help="compile with dynamic=True")
    parser.add_argument("--gradients", action="store_true", help="compare the gradients too")
    parser.add_argument("--vjp", action="store_true", help="compare only the gradients, from Braze's own vjp")
    parser.add_argument("--noncontiguous", action="store_true", help="spread the inputs out in memory")
    parser.add_argument("--verbose", action="store_true", help="print why each entry that is not right is not")
    return parser.parse_args()


def draw(items, count, *seed):
    if count is None or count >= len(items):
        return items
    return [items[each] for each in sorted(random.Random(repr(seed)).sample(range(len(items)), count))]


def sweep_entry(entry, options):
    """For each dtype, the outcome of each sample by its number."""
    outcomes = {}
    for dtype in (torch.float32, *DRAWN_DTYPES):
        count = options.samples if dtype == torch.float32 else options.others
        is_left_out = options.only and dtype not in (torch.float32, getattr(torch, options.only))
        if count == 0 or is_left_out or not entry.supports_dtype(dtype, "cpu"):
            continue
        differentiable = (
            (options.gradients or options.vjp)
            and entry.supports_autograd
            and dtype in entry.supported_backward_dtypes("cpu")
        )
        torch.manual_seed(options.seed)
        samples = list(entry.sample_inputs("cpu", dtype, requires_grad=differentiable, set_seed=False))
        for number, sample in draw(list(enumerate(samples)), count, options.seed, entry.full_name, dtype):
            variant = Variant(options.dynamic, differentiable, options.vjp)
            spreads = options.noncontiguous and "sparse" not in entry.name
            outcome = judge(entry, sample.noncontiguous() if spreads else sample, variant)
            if outcome is not None:
                outcomes.setdefault(dtype, {})[number] = outcome
    return outcomes


class Worker:
    """A process that sweeps entries, so that a crash is one verdict among the others."""

    def __init__(self, entries, options):
        context = multiprocessing.get_context("fork")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=self.serve, args=(theirs, entries, options), daemon=True)
        self.process.start()
        theirs.close()

    @staticmethod
    def serve(connection, entries, options):
        torch.set_num_threads(1)  # OpenMP forgets it in a fork. With more, some of PyTorch's own results are a race.
        while True:
            entry = entries[connection.recv()]
            signal.alarm(ENTRY_SECONDS)
            connection.send(sweep_entry(entry, options))

    def receive(self):
        try:
            return self.connection.recv()
        except EOFError:
            self.process.join()
            return {torch.float32: {None: Outcome(Verdict.CRASH, f"the process ended with {self.process.exitcode}")}}


def in_workers(entries, options):
    waiting, idle, busy = collections.deque(range(len(entries))), [], {}
    while waiting or busy:
        while waiting and len(busy) < len(os.sched_getaffinity(0)):
            worker = idle.pop() if idle else Worker(entries, options)
            busy[worker.connection] = worker, entries[waiting[0]]
            worker.connection.send(waiting.popleft())
        for connection in multiprocessing.connection.wait(list(busy)):
            worker, entry = busy.pop(connection)
            yield entry, worker.receive()
            if worker.process.is_alive():
                idle.append(worker)


def prepare():
    warnings.simplefilter("ignore")
    torch._logging.set_logs(all=logging.CRITICAL)
    torch.set_num_threads(1)
    # This wrapper resets the generator, which hides that an entry is random and which Dynamo cannot trace.
    database.wrapper_set_seed = lambda function, *args, **kwargs: function(*args, **kwargs)
    # Dynamo times its guards for a log, which takes a third of a small compile.
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0.0
    torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2))
    gc.freeze()  # the workers inherit what that loaded, and need not scan it


def print_table(entries, samples):
    columns = [*(each.name.capitalize() for each in Verdict), "Random or uninitialized", "Samples right"]
    print(f"\n| Entries in | {' | '.join(columns)} |\n| ---{' | ---:' * len(columns)} |")
    for dtype, counts in entries.items():
        cells = [*(counts[each] for each in Verdict), counts["random"], samples[dtype]]
        print(f"| {str(dtype).removeprefix('torch.')} | {' | '.join(f'{each:,}' for each in cells)} |")


def main():
    options = parse_options()
    if unknown := set(options.names) - {entry.full_name for entry in database.op_db}:
        sys.exit(f"op_db has no entry called {', '.join(sorted(unknown))}")
    chosen = [entry for entry in database.op_db if not options.names or entry.full_name in options.names]
    prepare()

    entries = {dtype: collections.Counter() for dtype in (torch.float32, *DRAWN_DTYPES)}
    samples = collections.Counter()
    for entry, by_dtype in in_workers(draw(chosen, options.entries, options.seed), options):
        for dtype, outcomes in by_dtype.items():
            number, worst = max(outcomes.items(), key=lambda each: each[1].verdict)
            is_random = any(each.is_random for each in outcomes.values())
            entries[dtype]["random" if is_random and worst.verdict < Verdict.WRONG else worst.verdict] += 1
            samples[dtype] += sum(each.verdict == Verdict.RIGHT and not each.is_random for each in outcomes.values())
            if worst.verdict >= (Verdict.DISPUTED if options.verbose else Verdict.WRONG):
                print(f"{worst.verdict.name} {entry.full_name}, {dtype}, sample {number}: {worst.detail}", flush=True)
    print_table(entries, samples)

    if any(counts[Verdict.WRONG] or counts[Verdict.CRASH] for counts in entries.values()):
        sys.exit("Some entries are wrong or crash.")
    if not options.names and options.samples != 0:
        share = (options.entries or len(chosen)) / len(chosen)
        wanted = (FEWEST_RIGHT_GRADIENTS if options.vjp else FEWEST_RIGHT) * (1 if share >= 1 else share * SLICE_LUCK)
        if entries[torch.float32][Verdict.RIGHT] < wanted:
            sys.exit(f"Fewer than {wanted:.0f} float32 entries are right.")


if __name__ == "__main__":
    main()
