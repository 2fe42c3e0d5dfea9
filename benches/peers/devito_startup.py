"""How long Devito takes until the wave kernel of plain.c is ready to run, imports left out.

Devito keeps compiled kernels under TMPDIR, so that decides whether its cache is cold.
"""

import time

from devito_stencil import DevitoStencil

SIZE = 32

if __name__ == "__main__":
    began = time.perf_counter()
    wave = DevitoStencil("wave3d", SIZE)
    wave.reset()
    # Reading this property compiles the operator, or loads it from the cache.
    _ = wave.operator.cfunction
    ready = time.perf_counter() - began

    wave.run({"block": "default"}, 1)
    print(f"ready_ms={ready * 1e3:.3f} checksum={wave.checksum()!r}")
