"""Writes docs/reference.md from the public headers.

python operator_reference.py [--check]

With --check it writes nothing, and fails if the page is out of date or an operator is in no test.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cxxheaderparser.parser import CxxParser
from cxxheaderparser.parserstate import NamespaceBlockState, State
from cxxheaderparser.types import Function, Method
from cxxheaderparser.visitor import NullVisitor

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "reference.md"
INCLUDE = ROOT / "include" / "braze"
HEADERS = [INCLUDE / "tensor.hpp", *sorted((INCLUDE / "ops").glob("*.hpp")), INCLUDE / "dlpack.hpp"]
DIFFERENCE = "Unlike PyTorch"
INTRODUCTION = """# Operator reference

`scripts/lint --fix` writes this page from the headers. [Tensors and operators](operators.md) has the rules that they
all follow, and the differences from PyTorch that they share.
"""


class PublicFunctions(NullVisitor):
    """Finds the line and the name of each."""

    def __init__(self, code: str) -> None:
        self.found: list[tuple[int, str]] = []
        # The parser expands no macros, and passes over an assertion.
        CxxParser("<header>", code.replace("BRAZE_FIELDS(", "static_assert("), self).parse()

    def on_namespace_start(self, state: NamespaceBlockState[None, None]) -> bool:
        return "detail" not in state.namespace.names

    def on_function(self, state: State[None, None], function: Function) -> None:
        if function.return_type and not function.operator:
            self.found.append((state.location.lineno, function.name.format()))

    def on_class_method(self, state: State[None, None], method: Method) -> None:
        if method.access == "public":
            self.on_function(state, method)


def function_names(code: str, lines: range | None = None) -> list[str]:
    return [name for line, name in PublicFunctions(code).found if lines is None or line in lines]


def public_part(header: str) -> str:
    """The parser keeps neither layout nor plain comments, so this cuts the formatted text, and the parser checks it."""
    text = header[header.index("namespace braze {") + len("namespace braze {") : header.rindex("}  // namespace braze")]
    text = re.sub(r"namespace detail \{.*?\}  // namespace detail\n", "", text, flags=re.DOTALL)
    text = re.sub(r"\n private:.*?\n\};", "};", text, flags=re.DOTALL)
    # The bodies of functions that span lines.
    text = re.sub(r"^( *)(\S.*\)(?: const)?) \{\n(?:\1 .*\n)+\1\}", r"\1\2;", text, flags=re.MULTILINE)
    if function_names(text) != function_names(header):
        sys.exit(f"The page would not show exactly the public functions of: {title_of(header)[0]}")
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def title_of(header: str) -> tuple[str, str]:
    """The first sentence of its first comment, and the rest of that."""
    comment = " ".join(line[3:] for line in header[: header.index("#pragma once")].splitlines())
    title, _, rest = comment.partition(". ")
    return title.rstrip("."), rest


def differences_in(header: str) -> Iterator[tuple[str, str]]:
    """Each comment that speaks of one, from there to its end, and what it is about."""
    title, rest = title_of(header)
    if DIFFERENCE in rest:
        yield title, rest[rest.index(DIFFERENCE) :]
    code = public_part(header) + "\n"
    for group in re.finditer(r"((?: */// .*\n)+)(?:(?! *///).+\n)+", code):
        words = " ".join(group[1].replace("///", "").split())
        if DIFFERENCE in words:
            first, end = (code.count("\n", 0, position) + 1 for position in group.span())
            names = dict.fromkeys(function_names(code, range(first, end)))
            yield ", ".join(f"`{name}`" for name in names), words[words.index(DIFFERENCE) :]


def render(headers: list[str]) -> str:
    parts = [INTRODUCTION, "## Differences from PyTorch\n\n| In | Difference |\n| --- | --- |"]
    for header in headers:
        for subject, text in differences_in(header):
            sentence = text.removeprefix(f"{DIFFERENCE}, ")
            parts.append(f"| {subject} | {sentence[0].upper()}{sentence[1:]} |")
    for header in headers:
        title, rest = title_of(header)
        parts.append("\n\n".join(filter(None, [f"\n## {title}", rest, f"```cpp\n{public_part(header)}\n```"])))
    return "\n".join(parts) + "\n"


def find_untested(headers: list[str]) -> set[str]:
    words = {word for source in ROOT.glob("tests/**/*.cpp") for word in re.findall(r"\w+", source.read_text())}
    return {name for header in headers for name in function_names(header)} - words


def main() -> None:
    headers = [path.read_text() for path in HEADERS]
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(render(headers))
    elif PAGE.read_text() != render(headers):
        sys.exit(f"{PAGE.relative_to(ROOT)} differs from the headers. Run scripts/lint --fix.")
    elif untested := find_untested(headers):
        sys.exit(f"These operators are in no test: {', '.join(sorted(untested))}")


if __name__ == "__main__":
    main()
