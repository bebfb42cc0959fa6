"""Fails unless includes go one way inside each layer, among its folders and among its files.

CMake keeps the layers themselves apart. A header and the source of its name count as one file.
"""

import graphlib
import re
import sys
from collections import defaultdict
from pathlib import Path

LAYERS = ("support", "ir", "fusion", "codegen", "runtime", "driver", "frontend")
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


def find_cycle(layer: Path) -> str | None:
    """Describes a circle of includes, if the layer has one."""
    # For each folder and file: those beside it that it includes, each with one include that shows it.
    reasons: dict[str, dict[str, str]] = defaultdict(dict)
    for source in sorted(layer.rglob("*.[ch]pp")):
        own = source.relative_to(layer.parent).with_suffix("").parts
        for header in INCLUDE.findall(source.read_text()):
            other = Path(header).with_suffix("").parts
            depth = next((i for i, (a, b) in enumerate(zip(own, other, strict=False)) if a != b), 0)
            if depth > 0:
                reason = f"{source.relative_to(layer.parent)} includes {header}"
                reasons["/".join(own[: depth + 1])]["/".join(other[: depth + 1])] = reason
    try:
        graphlib.TopologicalSorter(reasons).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        return "\n".join(reasons[user][used] for used, user in zip(cycle, cycle[1:], strict=False))
    return None


if __name__ == "__main__":
    root = Path(sys.argv[1])
    cycles = [f"Includes go in a circle:\n{cycle}" for layer in LAYERS if (cycle := find_cycle(root / layer))]
    sys.exit("\n".join(cycles) or None)
