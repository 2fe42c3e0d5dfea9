"""NumPy and mpi4py on the work of src/bin/halo.rs: DIMS LOCAL_SIZE WIDTH star|box MODE.

MODE `general` works for any process grid: one blocking message for each direction.
MODE `slab` is written for this split alone. It sends the contiguous ends of the first axis
without a copy, and wraps the other axes by slice assignment.
"""

import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable

import mpi4py
import numpy as np
from numpy.typing import NDArray

# One thread is all that this needs, and it spares mpi4py MPI's internal locks.
mpi4py.rc.threads = False

from mpi4py import MPI  # noqa: E402

BATCHES = 21
BATCH_TIME = 0.005
WORLD = MPI.COMM_WORLD

Array = NDArray[np.float64]


def neighbour(step: int) -> int:
    """The rank `step` blocks along the first axis."""
    return int((WORLD.rank + step) % WORLD.size)


def edges(size: int, width: int) -> tuple[dict[int, slice], dict[int, slice]]:
    """For each step along an axis: the cells to send that way, and the ghosts that they fill."""
    owned = slice(width, width + size)
    sent = {-1: slice(width, 2 * width), 0: owned, 1: slice(size, size + width)}
    filled = {-1: slice(size + width, None), 0: owned, 1: slice(0, width)}
    return sent, filled


def general(u: Array, size: int, width: int, star: bool) -> Callable[[], None]:
    """Views and buffers are made once."""
    sent, filled = edges(size, width)
    messages = []
    for steps in itertools.product([-1, 0, 1], repeat=u.ndim):
        if 0 < np.count_nonzero(steps) <= (1 if star else u.ndim):
            source = u[tuple(sent[step] for step in steps)]
            ghosts = u[tuple(filled[step] for step in steps)]
            buffers = np.empty(source.shape), np.empty(source.shape)
            messages.append((source, ghosts, *buffers, neighbour(steps[0]), neighbour(-steps[0])))

    def exchange() -> None:
        for source, ghosts, outgoing, incoming, receiver, sender in messages:
            outgoing[...] = source
            WORLD.Sendrecv(outgoing, receiver, 0, incoming, sender, 0)
            ghosts[...] = incoming

    return exchange


def slab(u: Array, size: int, width: int, star: bool) -> Callable[[], None]:
    """Each axis also copies the ghosts of those before it, which fills the corners."""
    sent, filled = edges(size, width)
    ends = [(u[sent[s]], neighbour(s), u[filled[s]], neighbour(-s)) for s in (-1, 1)]
    wraps = []
    for axis, step in itertools.product(range(1, u.ndim), (-1, 1)):
        before = [sent[0] if star else slice(None)] * axis
        after = [sent[0]] * (u.ndim - axis - 1)
        wraps.append((u[(*before, sent[step], *after)], u[(*before, filled[step], *after)]))

    def exchange() -> None:
        for source, receiver, ghosts, sender in ends:
            WORLD.Sendrecv(source, receiver, 0, ghosts, sender, 0)
        for source, ghosts in wraps:
            ghosts[...] = source

    return exchange


def time_batch(exchange: Callable[[], None], count: int) -> float:
    """The seconds that one of `count` exchanges in a row takes on the slower rank."""
    WORLD.Barrier()
    start = time.perf_counter()
    for _ in range(count):
        exchange()
    return float(WORLD.allreduce(time.perf_counter() - start, op=MPI.MAX)) / count


def main() -> None:
    dims, size, width = map(int, sys.argv[1:4])
    star = sys.argv[4] == "star"
    local = [at - width for at in np.indices([size + 2 * width] * dims, sparse=True)]
    outside = sum(((at < 0) | (at >= size)).astype(int) for at in local)
    index = (local[0] + size * WORLD.rank) % (size * WORLD.size)
    for at in local[1:]:
        index = index * size + at % size
    u = np.where(outside == 0, index, -1.0)
    exchange = {"general": general, "slab": slab}[sys.argv[5]](u, size, width, star)

    time_batch(exchange, 3)
    count = math.ceil(BATCH_TIME / time_batch(exchange, 5))
    median = statistics.median(time_batch(exchange, count) for _ in range(BATCHES))

    if np.any((u != index) & (outside <= (1 if star else dims))):
        print("the halo is wrong", file=sys.stderr)
        WORLD.Abort(1)
    if WORLD.rank == 0:
        print(f"ranks={WORLD.size} us={median * 1e6}")


if __name__ == "__main__":
    main()
