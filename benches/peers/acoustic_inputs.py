"""Writes the inputs of the acoustic benchmark: a layered model and a plane of receivers."""

import argparse
from pathlib import Path

import numpy as np


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("size", type=int, help="nodes along each axis")
    cli.add_argument("spacing", type=float)
    cli.add_argument("velocity", type=Path)
    cli.add_argument("receivers", type=Path)
    args = cli.parse_args()

    layer = np.minimum(np.arange(args.size) // (args.size // 3), 2)
    np.save(args.velocity, np.broadcast_to(1.5 + layer, (args.size,) * 3).astype(np.float32))

    # One under each surface node, two nodes down.
    x, y = np.indices((args.size, args.size)).reshape(2, -1)
    np.save(args.receivers, args.spacing * np.column_stack([x, y, np.full_like(x, 2)]))


if __name__ == "__main__":
    main()
