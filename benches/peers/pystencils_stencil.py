"""pystencils on the workloads of plain.c.

Fields have fixed sizes and rows aligned to cache lines. pystencils compiles with -Ofast.
"""

import functools
import math
import time

import numpy as np
import pystencils as ps
from numpy.typing import DTypeLike

import stencil_driver as driver

# "compiler" leaves vectorising to the compiler; a number is the width in bits of pystencils' own.
VECTORS = ["compiler", "256"]
if ps.Target.auto_cpu() in (ps.Target.X86_AVX512, ps.Target.X86_AVX512_FP16):
    VECTORS.append("512")

# Shapes of the cache blocks over the two outer axes of a 3-D grid.
BLOCKS = ["none", "192x32", "192x8"]


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike, halo: int) -> driver.Array:
    """An array in which each row's first cell after the halo starts a cache line."""
    size = np.dtype(dtype).itemsize
    line = 64 // size
    padded = (*shape[:-1], math.ceil(shape[-1] / line) * line)
    raw = np.zeros(math.prod(padded) + line, dtype)
    skip = -(raw.ctypes.data // size + halo) % line
    return raw[skip : skip - line].reshape(padded)[..., : shape[-1]]


def kernel_config(dtype: DTypeLike, halo: int, vectors: str) -> ps.CreateKernelConfig:
    """Threads, and one of VECTORS."""
    config = ps.CreateKernelConfig(
        target=ps.Target.CurrentCPU, default_dtype=np.dtype(dtype).name, ghost_layers=halo
    )
    config.cpu.openmp.enable = True
    if vectors != "compiler":
        config.cpu.vectorize.enable = True
        config.cpu.vectorize.assume_inner_stride_one = True
        config.cpu.vectorize.lanes = int(vectors) // 8 // np.dtype(dtype).itemsize
    return config


def update_rule(work: str, arrays: dict[str, driver.Array]) -> ps.Assignment:
    fields = {name: ps.Field.create_from_numpy_array(name, a) for name, a in arrays.items()}
    u, v = fields["u"], fields["v"]

    def ring(radius: int) -> ps.Field.Access:
        axes = range(u.spatial_dimensions)
        return sum(u.neighbor(axis, side) for axis in axes for side in (-radius, radius))

    if work == "jacobi2d":
        return ps.Assignment(v.center, 0.25 * ring(1))
    if work == "heat3d":
        return ps.Assignment(v.center, 0.4 * u.center + 0.1 * ring(1))
    weights = enumerate((8 / 5, -1 / 5, 8 / 315, -1 / 560), 1)
    laplacian = -205 / 24 * u.center + sum(weight * ring(radius) for radius, weight in weights)
    return ps.Assignment(v.center, 2 * u.center - v.center + fields["m"].center * laplacian)


class PystencilsStencil:
    def __init__(self, work: str, size: int) -> None:
        self.first = driver.plain_start(work, size)
        self.cells = self.first.size
        axes = self.first.ndim
        self.choices = {"vectors": VECTORS, "block": BLOCKS if axes == 3 else ["none"]}

        self.halo = 4 if work == "wave3d" else 1
        self.inner = (slice(self.halo, -self.halo),) * axes
        shape = (size + 2 * self.halo,) * axes
        names = "uvm" if work == "wave3d" else "uv"
        self.arrays = {name: aligned_zeros(shape, self.first.dtype, self.halo) for name in names}
        if work == "wave3d":
            self.arrays["m"][self.inner] = driver.wave_coefficient(size)
        self.rule = update_rule(work, self.arrays)
        self.kernel = functools.cache(self.compile)

    def compile(self, vectors: str, block: str) -> ps.jit.KernelWrapper:
        config = kernel_config(self.first.dtype, self.halo, vectors)
        if block != "none":
            config.cpu.loop_blocking = (*map(int, block.split("x")), None)
        return ps.create_kernel(self.rule, config).compile()

    def reset(self) -> None:
        for name in "uv":
            self.arrays[name][self.inner] = self.first

    def run(self, settings: driver.Settings, steps: int) -> float:
        kernel, arrays = self.kernel(**settings), self.arrays

        def advance(steps: int) -> float:
            began = time.perf_counter()
            for _ in range(steps):
                kernel(**arrays)
                arrays["u"], arrays["v"] = arrays["v"], arrays["u"]
            return time.perf_counter() - began

        advance(driver.WARM_UP)
        return advance(steps)

    def checksum(self) -> float:
        return driver.sum_of_squares(self.arrays["u"][self.inner])


if __name__ == "__main__":
    args = driver.plain_arguments(__doc__, ["heat3d", "wave3d", "jacobi2d"])
    driver.measure(PystencilsStencil(args.work, args.size), args.steps, args.resident)
