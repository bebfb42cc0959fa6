"""Fails unless includes go one way among the folders inside each layer. CMake keeps the layers themselves apart."""

import graphlib
import itertools
import re
import sys
from collections import defaultdict
from pathlib import Path

LAYERS = ("ir", "fusion", "codegen", "runtime", "driver", "frontend", "importer")
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


def find_cycle(layer: Path) -> str | None:
    """Describes a circle of includes, if the layer has one. A loose file beside folders counts as one of them."""
    reasons: dict[str, dict[str, str]] = defaultdict(dict)
    for source in sorted(layer.rglob("*.[ch]pp")):
        own = source.relative_to(layer.parent).with_suffix("").parts
        for header in INCLUDE.findall(source.read_text()):
            other = Path(header).with_suffix("").parts
            depth = next((i for i, (a, b) in enumerate(zip(own, other, strict=False)) if a != b), 0)
            if depth > 0 and max(len(own), len(other)) > depth + 1:
                reason = f"{source.relative_to(layer.parent)} includes {header}"
                reasons["/".join(own[: depth + 1])]["/".join(other[: depth + 1])] = reason
    try:
        graphlib.TopologicalSorter(reasons).prepare()
    except graphlib.CycleError as error:
        return "\n".join(reasons[user][used] for used, user in itertools.pairwise(error.args[1]))
    return None


if __name__ == "__main__":
    cycles = [f"Includes go in a circle:\n{cycle}" for layer in LAYERS if (cycle := find_cycle(Path(layer)))]
    sys.exit("\n".join(cycles) or None)
