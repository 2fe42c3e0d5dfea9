"""lbmpy on D3Q19 with a single relaxation rate, in its in-place form, on a periodic box.

Only the stream-and-collide kernel is timed. The periodic copies between steps are not, which
favours lbmpy. The fluid starts at rest with a density of 1 + 0.01 times plain.c's start values, and
the checksum is the sum of (density - 1)².
"""

import functools
import time

import numpy as np
import pystencils as ps
from lbmpy import LBMConfig, LBMOptimisation, LBStencil, Method, Stencil, create_lb_update_rule
from lbmpy.advanced_streaming import AccessPdfValues, Timestep, get_communication_slices
from lbmpy.maxwellian_equilibrium import get_weights

import stencil_driver as driver
from pystencils_stencil import VECTORS, aligned_zeros, kernel_config

D3Q19 = LBStencil(Stencil.D3Q19)
RELAXATION_RATE = 1.8

# The AA pattern: even and odd steps each read the places that they then write.
PATTERN = "aa"
PARITIES = [Timestep.EVEN, Timestep.ODD]


class Lbmpy:
    def __init__(self, size: int) -> None:
        self.size = size
        self.cells = size**3
        self.choices = {"vectors": VECTORS}
        # lbmpy indexes [x, y, z, direction], x contiguous, and stores each value less its weight.
        self.values = aligned_zeros((19, *(size + 2,) * 3), np.float64, halo=1).T
        self.steps_taken = 0

        field = ps.Field.create_from_numpy_array("f", self.values, index_dimensions=1)
        options = LBMOptimisation(symbolic_field=field, cse_global=True)
        self.rules, self.copies = [], []
        for parity in PARITIES:
            config = LBMConfig(
                stencil=D3Q19,
                method=Method.SRT,
                relaxation_rate=RELAXATION_RATE,
                compressible=True,
                # The textbook equilibrium. lbmpy's default differs from it on D3Q19.
                continuous_equilibrium=False,
                zero_centered=True,
                streaming_pattern=PATTERN,
                timestep=parity,
            )
            self.rules.append(create_lb_update_rule(lbm_config=config, lbm_optimisation=options))
            slices = get_communication_slices(
                D3Q19, streaming_pattern=PATTERN, prev_timestep=parity
            )
            self.copies.append([pair for pairs in slices.values() for pair in pairs])
        self.kernels = functools.cache(self.compile)

    def compile(self, vectors: str) -> list[ps.jit.KernelWrapper]:
        config = kernel_config(np.float64, 1, vectors)
        return [ps.create_kernel(rule, config).compile() for rule in self.rules]

    def collided(self) -> list[driver.Array]:
        """For each direction, a view of the values as the last collision left them."""
        last = PARITIES[(self.steps_taken - 1) % 2]
        places = AccessPdfValues(D3Q19, PATTERN, last, streaming_dir="out").accs

        def view(place: ps.Field.Access) -> driver.Array:
            box = [slice(1 + int(by), 1 + int(by) + self.size) for by in place.offsets]
            return self.values[..., int(place.index[0])][tuple(box)]

        return [view(place) for place in places]

    def reset(self) -> None:
        self.steps_taken = 0
        excess = 0.01 * driver.start(self.size).T
        for view, weight in zip(self.collided(), get_weights(D3Q19), strict=True):
            view[:] = float(weight) * excess

    def run(self, settings: driver.Settings, steps: int) -> float:
        kernels = self.kernels(**settings)
        seconds = []
        for _ in range(driver.WARM_UP + steps):
            for source, target in self.copies[(self.steps_taken - 1) % 2]:
                self.values[target] = self.values[source]
            began = time.perf_counter()
            kernels[self.steps_taken % 2](f=self.values)
            seconds.append(time.perf_counter() - began)
            self.steps_taken += 1
        return sum(seconds[driver.WARM_UP :])

    def checksum(self) -> float:
        return driver.sum_of_squares(functools.reduce(np.add, self.collided()).T)


if __name__ == "__main__":
    args = driver.plain_arguments(__doc__, ["lbm"])
    driver.measure(Lbmpy(args.size), args.steps, args.resident)
