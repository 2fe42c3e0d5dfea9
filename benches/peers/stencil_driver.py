"""What the Python peers of the stencil benchmark share: arguments, tuning, timing and output.

A driver first tries its settings on short runs and keeps the fastest. It then measures once, or
with --resident once for each line of its standard input, so that it can take turns with other
programs without importing, compiling and tuning again. Rates leave all of that out.
"""

import argparse
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Settings = Mapping[str, str]

# Untimed steps before the timed ones, as in plain.c.
WARM_UP = 2


class Peer(Protocol):
    """One workload on one library."""

    @property
    def cells(self) -> int:
        """The cells that a step updates."""

    @property
    def choices(self) -> Mapping[str, Sequence[str]]:
        """The values worth trying for each setting, the likeliest first."""

    def reset(self) -> None:
        """Puts back the start values."""

    def run(self, settings: Settings, steps: int) -> float:
        """Takes `steps` steps, after any warm-up, and returns the seconds that they took."""

    def checksum(self) -> float:
        """The checksum of the state after `reset` and one `run`."""


def parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with the option that every driver has."""
    cli = argparse.ArgumentParser(description=description)
    cli.add_argument("--resident", action="store_true", help="measure once for each input line")
    return cli


def plain_arguments(description: str | None, works: Sequence[str]) -> argparse.Namespace:
    """The command line of plain.c. The thread count comes from OMP_NUM_THREADS."""
    cli = parser(description)
    cli.add_argument("work", choices=works)
    cli.add_argument("size", type=int)
    cli.add_argument("steps", type=int)
    return cli.parse_args()


def start(size: int, weights: Sequence[int] = (7, 13, 29)) -> Array:
    """The start values of plain.c, on a grid with an axis for each weight."""
    terms = np.ix_(*((weight * np.arange(size) % 101).astype(np.int16) for weight in weights))
    return np.asarray(sum(terms[1:], terms[0]) % 101 / 101.0)


def plain_start(work: str, size: int) -> Array:
    """The first field of a workload of plain.c, in its element type."""
    if work == "jacobi2d":
        return start(size, (13, 29))
    return start(size).astype(np.float32) if work == "wave3d" else start(size)


def wave_coefficient(size: int) -> Array:
    """The field `m` of plain.c's wave3d."""
    return 0.04 + 0.05 * start(size, (13, 29, 7))


def sum_of_squares(values: Array) -> float:
    """Summed in double precision, a plane at a time to spare memory."""
    return math.fsum(np.square(plane, dtype=np.float64).sum() for plane in values)


def tune(peer: Peer, steps: int) -> Settings:
    """Improves one setting at a time. Each value gets two tries, in turns, and its better time."""
    best = {name: values[0] for name, values in peer.choices.items()}
    for name, values in peer.choices.items():
        if len(values) > 1:
            tries = [(peer.run(best | {name: value}, steps), value) for value in [*values] * 2]
            best[name] = min(tries)[1]
    return best


def measure(peer: Peer, steps: int, resident: bool, checksum_key: str = "checksum") -> None:
    """Tunes `peer`, then prints a line of key=value pairs for each measurement."""
    peer.reset()
    settings = tune(peer, max(steps // 10, 2))
    chosen = ",".join(f"{name}:{value}" for name, value in settings.items())
    for _ in sys.stdin if resident else [""]:
        peer.reset()
        mlups = peer.cells * steps / peer.run(settings, steps) / 1e6
        print(f"mlups={mlups:.1f} {checksum_key}={peer.checksum()!r} settings={chosen}", flush=True)
