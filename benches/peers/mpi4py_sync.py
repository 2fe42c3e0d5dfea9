"""Times the counter and the mutex of mpi4py.util.sync, as src/bin/sync.rs times ours."""

import statistics
import time
from collections.abc import Callable

import mpi4py

# One thread is all that this needs, and it spares mpi4py MPI's internal locks.
mpi4py.rc.threads = False

from mpi4py import MPI  # noqa: E402
from mpi4py.util.sync import Counter, Mutex  # noqa: E402

BATCHES = 5
OPERATIONS = 3000
WORLD = MPI.COMM_WORLD


def microseconds(batch: Callable[[], None], takes_part: bool) -> float:
    """The time of one operation of `batch`, after one batch to warm up."""
    times: list[float] = []
    for _ in range(BATCHES + 1):
        WORLD.Barrier()
        start = time.perf_counter()
        if takes_part:
            batch()
        times.append(WORLD.allreduce(time.perf_counter() - start, op=MPI.MAX))
    return statistics.median(times[1:]) * 1e6 / OPERATIONS


def main() -> None:
    counter, mutex = Counter(comm=WORLD), Mutex(comm=WORLD)

    def draw() -> None:
        for _ in range(OPERATIONS):
            counter.next()

    def lock() -> None:
        for _ in range(OPERATIONS):
            mutex.acquire()
            mutex.release()

    counter_us = microseconds(draw, True)
    mutex_us = microseconds(lock, WORLD.rank == WORLD.size - 1)
    contended_us = microseconds(lock, True)
    assert counter.next(0) == (BATCHES + 1) * OPERATIONS * WORLD.size
    counter.free()
    mutex.free()
    if WORLD.rank == 0:
        print(f"ranks={WORLD.size} {counter_us=} {mutex_us=} {contended_us=}")


if __name__ == "__main__":
    main()
