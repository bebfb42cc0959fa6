"""Runs the cases of tests/pytorch/ in PyTorch, and writes what they give. See tests/harness/pytorch_cases.hpp.

python pytorch_cases.py FOLDER [--all]

A line is a case and its variants, apart by tabs. With --all, every dtype and batch size is there with its values.
"""

import argparse
import math
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

CASES = Path(__file__).parent.parent / "tests" / "pytorch"
DTYPES = {
    "f32": torch.float32,
    "i64": torch.int64,
    "f64": torch.float64,
    "bf16": torch.bfloat16,
    "boolean": torch.bool,
    "u8": torch.uint8,
    "f16": torch.float16,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
}
USUAL_DTYPES = list(DTYPES)[:6]
DTYPES_WITH_VALUES = list(DTYPES)[:2]
BATCH = 3
OTHER_BATCHES = [1, 0]
aten = torch.ops.aten


def scramble(i: int, seed: int) -> int:
    return (i * i * 31 + i * 577 + seed * 389) % 1009


def make_inputs(dtype: torch.dtype, batch: int) -> dict[str, Any]:
    """The same as in pytorch_cases.cpp."""

    def make(shape: list[int], element: Callable[[int], float], to: torch.dtype = dtype) -> torch.Tensor:
        exact = torch.tensor([element(i) for i in range(math.prod(shape))], dtype=torch.float64)
        return (exact if to.is_floating_point or to in (torch.bool, torch.int64) else exact.int()).to(to).reshape(shape)

    def mixed(seed: int) -> Callable[[list[int]], torch.Tensor]:
        def element(i: int) -> float:
            if dtype.is_floating_point:
                return (scramble(i, seed) % 49 - 24) / 8
            return scramble(i, seed) % 2 if dtype == torch.bool else scramble(i, seed) % 13 - 6 * dtype.is_signed

        return lambda shape: make(shape, element)

    def listed(values: list[float], to: torch.dtype = dtype) -> torch.Tensor:
        return make([len(values)], values.__getitem__, to)

    special = [math.inf, -math.inf, math.nan]
    awkward = [
        0,
        -0.0,
        1,
        -1,
        0.5,
        -0.5,
        1.5,
        2.5,
        -2.5,
        0.999,
        3,
        -4,
        1e-6,
        -1e-30,
        12.25,
        -30.5,
        89,
        -200,
        1e10,
        -1e30,
    ]
    return {
        "n": batch,
        "a": mixed(1),
        "b": mixed(2),
        "c": mixed(3),
        "positive": lambda shape: make(shape, lambda i: 1 + scramble(i, 4) % 24 / 8),
        "fraction": lambda shape: make(shape, lambda i: (1 + scramble(i, 5) % 31) / 32),
        "distinct": lambda shape: make(shape, lambda i: i * 37 % 127),
        "list": listed,
        "awkward": lambda: listed(awkward + special if dtype.is_floating_point else [0, 1, -1, 2, -7, 9, 100, -128]),
        "few": lambda: listed([0, -0.0, 1, -2.5, 7, *special] if dtype.is_floating_point else [1, 2, -3, 7]),
        "ids": lambda shape, limit: make(shape, lambda i: scramble(i, 6) % limit, torch.int64),
        "longs": lambda values: listed(values, torch.int64),
        "mask": lambda shape: make(shape, lambda i: scramble(i, 7) % 3 > 0, torch.bool),
    }


def regular(x: torch.Tensor) -> torch.Tensor:
    return x + 12 * torch.eye(*x.shape[-2:], dtype=x.dtype)


def rebuilt(x: torch.Tensor) -> torch.Tensor:
    values, vectors = torch.linalg.eig(x)
    return torch.linalg.solve(vectors, vectors * (values / 4).exp().unsqueeze(-2), left=False)


# What Python spells otherwise, or takes only by keyword.
SPELLINGS: dict[str, Any] = {
    **DTYPES,
    "c64": torch.complex64,
    "c128": torch.complex128,
    "j": 1j,
    "true": True,
    "false": False,
    "none": None,
    "all_dims": None,
    "same": "same",
    "inf": math.inf,
    "nan": math.nan,
    "alias": aten.alias,
    "slice": aten.slice,
    "index": aten.index,
    "index_put": aten.index_put,
    "unfold": torch.Tensor.unfold,
    "im2col": functional.unfold,
    "col2im": functional.fold,
    "norm": torch.linalg.vector_norm,
    "broadcast_tensors": lambda tensors: torch.broadcast_tensors(*tensors),
    "nonzero_static": lambda x, size, **options: torch.nonzero_static(x, size=size, **options),
    "sort": lambda x, dim=-1, **options: torch.sort(x, dim=dim, **options),
    "argsort": lambda x, dim=-1, **options: torch.argsort(x, dim=dim, **options),
    "tensordot": lambda a, b, *dims: torch.tensordot(a, b, dims if len(dims) == 2 else (*dims, 2)[0]),
    "regular": regular,
    "definite": lambda x: regular(x @ x.mT) / 16,
    "spectrum": lambda x: torch.linalg.eigh(x)[1].square() / 8,
    "polar_factor": lambda x: torch.matmul(*torch.linalg.svd(x, full_matrices=False)[::2]),
    "complex": torch.complex,
    "conj": torch.conj_physical,
    "hermitian": lambda x: regular(x @ x.mH) / 16,
    "moduli": lambda x: torch.linalg.eigh(x)[1].abs().square() / 8,
    "rebuilt": rebuilt,
    "stft": lambda *given, **options: torch.stft(*given, **options, return_complex=True),
    "unique_all": lambda x: torch.unique(x, return_inverse=True, return_counts=True),
}


class Names(dict[str, Any]):
    def __missing__(self, name: str) -> object:
        return next(getattr(home, name) for home in (functional, torch, torch.Tensor) if hasattr(home, name))


def find_cases(source: str) -> Iterator[tuple[str, str]]:
    """The kind and the expression of each."""
    for match in re.finditer(r"\b(CASE|REAL|WIDE|EAGER)\(", source):
        end = match.end()
        while source.count("(", match.start(), end) > source.count(")", match.start(), end):
            end = source.index(")", end) + 1
        yield match[1], " ".join(source[match.end() : end - 1].split())


def to_python(expression: str) -> str:
    text = re.sub(
        r"(?:linalg::|fft::)?[A-Z]\w+::(\w+)", lambda match: repr(match[1].replace("_exact", "-exact")), expression
    )
    text = re.sub(r"\b(Shape|Dims)\{", "{", text.replace("::", "."))
    while (shorter := re.sub(r"\{([^{}]*)\}", translate_braces, text)) != text:
        text = shorter
    return text


def translate_braces(match: re.Match[str]) -> str:
    """Designated initializers are keyword arguments, and other braces a list."""
    inside = match[1].strip()
    return re.sub(r"(^|, )\.(\w+) =", r"\1\2=", inside) if inside.startswith(".") else f"[{inside}]"


def describe(result: torch.Tensor, with_values: bool) -> str:
    if result.is_complex():
        return describe(torch.view_as_real(result.resolve_conj()), with_values)
    name = next(name for name, dtype in DTYPES.items() if dtype == result.dtype)
    digits = 8 if result.dtype == torch.float32 else 19
    values = [f"{value:.{digits}g}" for value in result.flatten().tolist()] if with_values else []
    return " ".join([f"{name}[{','.join(map(str, result.shape))}]", *values])


def run(code: str, dtype: torch.dtype, batch: int, with_values: bool) -> str:
    try:
        result = eval(code, {}, Names(SPELLINGS | make_inputs(dtype, batch)))
    except (RuntimeError, IndexError, TypeError, ValueError, AssertionError) as error:
        # MKL refuses an empty batch.
        return "unsupported" if re.search("not implemented for|MKL FFT error", str(error)) else "error"
    return "|".join(describe(each, with_values) for each in ([result] if torch.is_tensor(result) else result))


def variants_of(kind: str, expression: str, everything: bool) -> Iterator[str]:
    has_dtype = re.search(r"\b(a|b|c|positive|fraction|distinct|list|awkward|few)\(", expression)
    for name in (DTYPES if everything else USUAL_DTYPES) if has_dtype else ["f32"]:
        if (kind == "REAL" and not DTYPES[name].is_floating_point) or (kind == "WIDE" and name not in ("f32", "f64")):
            continue
        has_batch = re.search(r"\bn\b", expression) and name == "f32"
        for batch in [BATCH, *OTHER_BATCHES] if has_batch else [BATCH]:
            with_values = everything or (name in DTYPES_WITH_VALUES and batch == BATCH)
            yield f"{name} {batch} {run(to_python(expression), DTYPES[name], batch, with_values)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for source in sorted(CASES.glob("*_test.cpp")):
        lines = [f"# From PyTorch {torch.__version__}, by scripts/check-pytorch --update"]
        for kind, expression in find_cases(source.read_text()):
            lines.append("\t".join([expression.replace(" ", ""), *variants_of(kind, expression, arguments.all)]))
        (arguments.folder / source.name.replace("_test.cpp", ".txt")).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
