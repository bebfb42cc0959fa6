"""Writes the Chebyshev series of the special functions, from values with 60 digits.

python fit_special.py > frontend/ops/special/series.hpp
"""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 60
POINTS = 96
# Of the largest coefficient. Smaller terms are lost in `f64`.
SMALLEST = 2.0**-56


def hankel(order: int, part: int) -> Callable[[mp.mpf], mp.mpf]:
    """The factor of the cosine, or that of the sine times x, where x is 8 / sqrt(t)."""

    def factor(t: mp.mpf) -> mp.mpf:
        x = 8 / mp.sqrt(t)
        both = mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj(-x + (2 * order + 1) * mp.pi / 4)
        return both.imag * x if part else both.real

    return factor


def airy_wave(part: int) -> Callable[[mp.mpf], mp.mpf]:
    """The same for Ai(-x), whose phase is 8 / sqrt(t)."""

    def factor(t: mp.mpf) -> mp.mpf:
        phase = 8 / mp.sqrt(t)
        x = mp.cbrt(1.5 * phase) ** 2
        both = mp.mpc(mp.airyai(-x), -mp.airybi(-x)) * mp.sqrt(mp.pi * mp.sqrt(x)) * mp.expj(mp.pi / 4 - phase)
        return both.imag * phase if part else both.real

    return factor


def airy_decay(t: mp.mpf) -> mp.mpf:
    x = mp.cbrt(1.5 / t) ** 2
    return mp.airyai(x) * mp.root(x, 4) * mp.exp(1 / t)


def normal_tail(t: mp.mpf) -> mp.mpf:
    depth = mp.exp(t)
    return mp.findroot(lambda y: mp.log(mp.ncdf(y)) + depth**2 / 2, -depth) / depth


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    x = 4 / t - 4
    return mp.erfc(x) * mp.exp(x * x) / t


def of_root(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda t: function(mp.sqrt(t))


def of_inverse(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda t: function(1 / t) / mp.sqrt(t)


i, j, k, y = mp.besseli, mp.besselj, mp.besselk, mp.bessely
SERIES: dict[str, tuple[str, float, float, Callable[[mp.mpf], mp.mpf]]] = {
    "erfcx": ("erfcx(x) / t, of t = 4 / (4 + x)", 0, 1, scaled_erfc),
    "normal_tail": ("ndtri(p) / d, of log(d), where d = sqrt(-2 log(p))", 0.5, 3.66, normal_tail),
    "j0_near": ("J0(x), of x^2", 0, 64, of_root(lambda x: j(0, x))),
    "j1_near": ("J1(x) / x, of x^2", 0, 64, of_root(lambda x: j(1, x) / x)),
    "y0_near": (
        "Y0(x) - 2 / pi log(x) J0(x), of x^2",
        0,
        64,
        of_root(lambda x: y(0, x) - 2 / mp.pi * mp.log(x) * j(0, x)),
    ),
    "y1_near": (
        "(Y1(x) - 2 / pi (log(x) J1(x) - 1 / x)) / x, of x^2",
        0,
        64,
        of_root(lambda x: (y(1, x) - 2 / mp.pi * (mp.log(x) * j(1, x) - 1 / x)) / x),
    ),
    "p0": ("Hankel's P0(x), of (8 / x)^2", 0, 1, hankel(0, 0)),
    "q0": ("x Q0(x), of (8 / x)^2", 0, 1, hankel(0, 1)),
    "p1": ("P1(x), of (8 / x)^2", 0, 1, hankel(1, 0)),
    "q1": ("x Q1(x), of (8 / x)^2", 0, 1, hankel(1, 1)),
    "i0_near": ("exp(-x) I0(x), of x", 0, 8, lambda x: mp.exp(-x) * i(0, x)),
    "i1_near": ("exp(-x) I1(x) / x, of x", 0, 8, lambda x: mp.exp(-x) * i(1, x) / x),
    "i0_far": ("sqrt(x) exp(-x) I0(x), of 1 / x", 0, 0.125, of_inverse(lambda x: mp.exp(-x) * i(0, x))),
    "i1_far": ("sqrt(x) exp(-x) I1(x), of 1 / x", 0, 0.125, of_inverse(lambda x: mp.exp(-x) * i(1, x))),
    "k0_near": ("K0(x) + log(x / 2) I0(x), of x^2", 0, 4, of_root(lambda x: k(0, x) + mp.log(x / 2) * i(0, x))),
    "k1_near": (
        "x (K1(x) - log(x / 2) I1(x)), of x^2",
        0,
        4,
        of_root(lambda x: x * (k(1, x) - mp.log(x / 2) * i(1, x))),
    ),
    "k0_far": ("sqrt(x) exp(x) K0(x), of 1 / x", 0, 0.5, of_inverse(lambda x: mp.exp(x) * k(0, x))),
    "k1_far": ("sqrt(x) exp(x) K1(x), of 1 / x", 0, 0.5, of_inverse(lambda x: mp.exp(x) * k(1, x))),
    "airy_near": ("Ai(x), of x", -5.25, 1.5, mp.airyai),
    "airy_decay": ("x^(1/4) exp(z) Ai(x), of 1 / z, where z = 2/3 x^(3/2)", 0, 0.82, airy_decay),
    "airy_p": ("The P of Ai(-x), of (8 / z)^2", 0, 1, airy_wave(0)),
    "airy_q": ("z times its Q, of (8 / z)^2", 0, 1, airy_wave(1)),
}


def fit(function: Callable[[mp.mpf], mp.mpf], low: float, high: float) -> list[float]:
    angles = [mp.pi * (n + 0.5) / POINTS for n in range(POINTS)]
    values = [function(low + (mp.mpf(high) - low) * (mp.cos(angle) + 1) / 2) for angle in angles]
    terms = [mp.fdot(values, [mp.cos(n * angle) for angle in angles]) * (2 if n else 1) / POINTS for n in range(POINTS)]
    last = max(n for n, term in enumerate(terms) if abs(term) > SMALLEST * max(map(abs, terms)))
    assert last < POINTS // 2, "it converges too slowly"
    return [float(term) for term in terms[: last + 1]]


if __name__ == "__main__":
    print('// scripts/fit_special.py writes this.\n#pragma once\n#include "frontend/ops/special/chebyshev.hpp"\n')
    print("namespace braze::frontend::series {\n")
    for name, (meaning, low, high, function) in SERIES.items():
        terms = ", ".join(map(repr, fit(function, low, high)))
        print(f"/// {meaning}.\ninline constexpr Chebyshev {name}{{{low}, {high}, {{{terms}}}}};")
    print("\n}  // namespace braze::frontend::series")
