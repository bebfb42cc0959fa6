"""Simulation, robotics and signal processing, written once for PyTorch and JAX. science.hpp has them in C++."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness import Inputs

CELLS = 256
NAMES = [
    "kalman",
    "rigid_bodies",
    "stiff_ensemble",
    "spectral_step",
    "spectrogram",
    "gaussian_process",
    "bundle_jacobians",
    "wave",
    "deposit",
    "principal_stresses",
    "split_step",
    "kepler",
]


@dataclass(frozen=True)
class Science:
    """`xp` is `torch` or `jax.numpy`. The other fields are what the two spell differently."""

    xp: Any
    as_floats: Callable[[Any], Any]  # in the dtype of the inputs
    as_integers: Callable[[Any], Any]
    repeat: Callable[[int, Callable[[Any], Any], Any], Any]
    stft: Callable[[Any, int, int], Any]
    cholesky_solve: Callable[[Any, Any], Any]
    jacobians: Callable[[Callable[[Any], Any]], Callable[[Any], Any]]
    scatter_add: Callable[[Any, Any, Any], Any]

    def workload(self, name: str, inputs: Inputs) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        normal = inputs.normal

        def definite(m: Any) -> Any:
            return m @ m.mT / 6

        arguments: dict[str, Callable[[], tuple[Any, ...]]] = {
            "kalman": lambda: (
                normal(10000, 6),
                definite(normal(10000, 6, 6)),
                normal(10000, 3),
                normal(6, 6) / 3,
                normal(3, 6) / 3,
            ),
            "rigid_bodies": lambda: (normal(100000, 4), *(normal(100000, 3) for _ in range(3))),
            "stiff_ensemble": lambda: (self.sigmoid(normal(10000, 3)), 0.5 + self.sigmoid(normal(10000, 3))),
            "spectral_step": lambda: (normal(256, 256),),
            "spectrogram": lambda: (normal(8, 160000),),
            "gaussian_process": lambda: (normal(1024, 8), normal(1024), normal(512, 8)),
            "bundle_jacobians": lambda: (normal(50000, 12),),
            "wave": lambda: (normal(1000, 1000), normal(1000, 1000)),
            "deposit": lambda: (normal(1000000) * 64, normal(1000000) * 64, self.sigmoid(normal(1000000))),
            "principal_stresses": lambda: (normal(100000, 3, 3),),
            "split_step": lambda: (normal(64, 2048), normal(64, 2048)),
            "kepler": lambda: (normal(500000), normal(500000)),
        }
        return getattr(self, name), arguments[name]()

    def sigmoid(self, x: Any) -> Any:
        return 1 / (1 + self.xp.exp(-x))

    def eye(self, size: int) -> Any:
        return self.as_floats(self.xp.eye(size))

    def matrix_of(self, *rows: list[Any]) -> Any:
        return self.xp.stack([self.xp.stack(row, -1) for row in rows], -2)

    def kalman(self, x: Any, p: Any, z: Any, f: Any, h: Any) -> Any:
        guess, spread = x @ f.mT, f @ p @ f.mT + 0.01 * self.eye(6)
        seen = h @ spread
        gain = self.xp.linalg.solve(seen @ h.mT + self.eye(3), seen).mT
        return self.xp.concat([spread - gain @ seen, guess[..., None] + gain @ (z - guess @ h.mT)[..., None]], axis=-1)

    def rigid_bodies(self, turn: Any, moments: Any, spin: Any, torque: Any) -> Any:
        q = turn / self.xp.sqrt((turn * turn).sum(-1))[:, None]
        w, x, y, z = (q[:, i] for i in range(4))
        r = self.matrix_of(
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        )
        inertia = (r * (1 + moments * moments)[:, None]) @ r.mT
        left = torque - self.xp.linalg.cross(spin, (inertia @ spin[..., None])[..., 0])
        return spin + 0.01 * self.xp.linalg.solve(inertia, left[..., None])[..., 0]

    def stiff_ensemble(self, first: Any, rates: Any) -> Any:
        a, b, c = 0.04 * rates[:, 0], 1e4 * rates[:, 1], 3e3 * rates[:, 2]

        def step(state: Any) -> Any:
            x, y, z = (state[:, i] for i in range(3))
            slope = self.xp.stack([b * y * z - a * x, a * x - b * y * z - c * y * y, c * y * y], -1)
            jacobian = self.matrix_of([-a, b * z, b * y], [a, -b * z - 2 * c * y, -b * y], [0 * a, 2 * c * y, 0 * a])
            return state + self.xp.linalg.solve(self.eye(3) - 1e-3 * jacobian, 1e-3 * slope[..., None])[..., 0]

        return self.repeat(20, step, first)

    def spectral_step(self, vorticity: Any) -> Any:
        fft, n = self.xp.fft, vorticity.shape[0]
        kx, ky = self.as_floats(fft.fftfreq(n) * n)[:, None], self.as_floats(fft.rfftfreq(n) * n)
        k2 = kx * kx + ky * ky
        w = fft.rfft2(vorticity)
        stream = w / self.xp.where(k2 == 0, 1, k2)

        def slope(field: Any, k: Any) -> Any:
            return fft.irfft2(1j * k * field)

        advection = slope(stream, ky) * slope(w, kx) - slope(stream, kx) * slope(w, ky)
        return fft.irfft2((w - 0.01 * fft.rfft2(advection)) * self.xp.exp(-1e-4 * k2))

    def spectrogram(self, sound: Any) -> Any:
        spectra = self.stft(sound, 400, 160)
        return self.xp.log1p(spectra.real**2 + spectra.imag**2)

    def gaussian_process(self, x: Any, y: Any, queries: Any) -> Any:
        def kernel(a: Any) -> Any:
            return self.xp.exp(-0.5 * ((a[:, None] - x) ** 2).sum(-1))

        factor = self.xp.linalg.cholesky(kernel(x) + self.eye(len(x)))
        return kernel(queries) @ self.cholesky_solve(y[:, None], factor)

    def project(self, v: Any) -> Any:
        xp, turn, point = self.xp, v[:3], v[9:]
        angle = xp.sqrt((turn * turn).sum())
        axis = turn / angle
        turned = point * xp.cos(angle) + xp.linalg.cross(axis, point) * xp.sin(angle)
        seen = turned + axis * ((axis * point).sum() * (1 - xp.cos(angle))) + v[3:6]
        plane = seen[:2] / (seen[2] + 20)
        r2 = (plane * plane).sum()
        return plane * (v[6] * (1 + r2 * (v[7] + r2 * v[8])))

    def bundle_jacobians(self, observations: Any) -> Any:
        return self.jacobians(lambda v: self.project(v))(observations)

    def wave(self, u: Any, before: Any) -> Any:
        roll = self.xp.roll
        return 2 * u - before + 0.1 * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u)

    def deposit(self, x: Any, y: Any, charge: Any) -> Any:
        floor = self.xp.floor
        i, j, s, t = self.as_integers(floor(x)), self.as_integers(floor(y)), x - floor(x), y - floor(y)
        grid = self.as_floats(self.xp.zeros(CELLS * CELLS))
        for di, dj in ((0, 0), (0, 1), (1, 0), (1, 1)):
            cell = ((i + di) & (CELLS - 1)) * CELLS + ((j + dj) & (CELLS - 1))
            grid = self.scatter_add(grid, cell, charge * (s if di else 1 - s) * (t if dj else 1 - t))
        return grid

    def principal_stresses(self, strain: Any) -> Any:
        return self.xp.linalg.eigvalsh(strain + strain.mT)

    def split_step(self, re: Any, im: Any) -> Any:
        fft, exp = self.xp.fft, self.xp.exp
        k = self.as_floats(fft.fftfreq(re.shape[-1]))
        return fft.ifft(fft.fft((re + 1j * im) * exp(0.1j * (re * re + im * im))) * exp(-4j * k * k)).real

    def kepler(self, mean: Any, shape: Any) -> Any:
        e = 0.7 * self.sigmoid(shape)
        return self.repeat(6, lambda x: x - (x - e * self.xp.sin(x) - mean) / (1 - e * self.xp.cos(x)), mean)
