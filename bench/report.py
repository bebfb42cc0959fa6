"""Turns the timings of a run into tables and a chart."""

import statistics
from dataclasses import dataclass
from pathlib import Path

PEERS = ("eager", "inductor", "xla")
BRAZE = ("cpp", "braze")  # called from C++, and through torch.compile


@dataclass
class Timing:
    first_s: float
    call_us: float
    elements: list[float]
    symbolic_ratio: float = 1.0
    pure_ratio: float = 1.0
    floor_us: float = 0.0


@dataclass
class Result:
    """One workload's timings: for each engine, those of each round. Only the first round starts on empty caches."""

    name: str
    rounds: dict[str, list[Timing]]

    def call_us(self, engine: str) -> float | None:
        return min((each.call_us for each in self.rounds.get(engine, [])), default=None)

    def speedup(self, engine: str) -> float | None:
        ours = self.call_us(engine)
        return ours and min(filter(None, map(self.call_us, PEERS))) / ours

    def share_of_limit(self) -> float | None:
        ours = self.call_us("cpp")
        return ours and min(each.floor_us for each in self.rounds["cpp"]) / ours

    def cold_ms(self, engine: str) -> float | None:
        return self.rounds[engine][0].first_s * 1e3 if engine in self.rounds else None

    def cached_ms(self, engine: str) -> float | None:
        return min((each.first_s * 1e3 for each in self.rounds.get(engine, [])[1:]), default=None)

    def symbolic_ratio(self) -> float | None:
        return statistics.median(each.symbolic_ratio for each in self.rounds["cpp"]) if "cpp" in self.rounds else None

    def pure_ratio(self) -> float | None:
        return statistics.median(each.pure_ratio for each in self.rounds["cpp"]) if "cpp" in self.rounds else None


def show(number: float | None, form: str | None = None) -> str:
    if number is None:
        return ""
    return (form or ("{:.2f}" if number < 10 else "{:,.0f}")).format(number)


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    for row in [["Workload", *columns], ["---"] + ["---:"] * len(columns), *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def print_calls(results: list[Result]) -> None:
    def row(result: Result) -> list[str]:
        times = [show(result.call_us(engine)) for engine in BRAZE + PEERS]
        speedups = [show(result.speedup(ours), "{:.2f}x") for ours in BRAZE]
        return [result.name, *times, *speedups, show(result.share_of_limit(), "{:.0%}")]

    def mean(engine: str) -> str:
        speedups = list(filter(None, (each.speedup(engine) for each in results)))
        return f"{statistics.geometric_mean(speedups):.2f}x" if speedups else ""

    times = [f"{engine}, µs" for engine in ("C++", "Backend", "Eager", "Inductor", "XLA")]
    print_table(
        [*times, "C++ over the fastest peer", "Backend over it", "Share of the limit"],
        [*map(row, results), ["Geometric mean", *[""] * len(times), *map(mean, BRAZE), ""]],
    )


def print_first_calls(results: list[Result]) -> None:
    def row(result: Result) -> list[str]:
        cold = [result.cold_ms(engine) for engine in (*BRAZE, "inductor", "xla")]
        return [result.name, *map(show, [*cold, result.cached_ms("cpp"), result.symbolic_ratio(), result.pure_ratio()])]

    columns = ["First call: C++, ms", "Backend, ms", "Inductor, ms", "XLA, ms", "C++ in a second process, ms"]
    print_table([*columns, "Symbolic", "Pure"], list(map(row, results)))


def print_eager(results: list[Result]) -> None:
    """A row for each operator and a column for each size, with Braze's time and its speed over eager PyTorch's."""
    cells = {tuple(each.name.removeprefix("eager_").rsplit("_", 1)): each for each in results}
    operators, sizes = (list(dict.fromkeys(parts)) for parts in zip(*cells, strict=True))

    def cell(result: Result | None) -> str:
        return f"{show(result.call_us('cpp'))} µs, {result.speedup('cpp'):.2f}x" if result else ""

    def mean(size: str) -> str:
        speedups = filter(None, (each.speedup("cpp") for key, each in cells.items() if key[1] == size))
        return f"{statistics.geometric_mean(speedups):.2f}x"

    rows = [[name, *(cell(cells.get((name, size))) for size in sizes)] for name in operators]
    print_table([f"{int(size):,} elements" for size in sizes], [*rows, ["Geometric mean", *map(mean, sizes)]])


def draw_chart(results: list[Result], path: Path) -> None:
    """A bar for each workload, from C++ where it has such a version."""
    from matplotlib import pyplot

    speedups = {each.name: each.speedup("cpp") or each.speedup("braze") or 1.0 for each in results}
    names, values = zip(*sorted(speedups.items(), key=lambda item: item[1]), strict=True)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "braze", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7, 0.8 + 0.2 * len(names)), layout="constrained")
    colors = ["#2a6f97" if value >= 1 else "#c44536" for value in values]
    bars = axes.barh(names, [value - 1 for value in values], left=1, color=colors)
    axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Times the speed of the fastest peer", xlim=(min(*values, 1) / 1.4, max(*values, 1) * 1.4))
    axes.set_ymargin(0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
