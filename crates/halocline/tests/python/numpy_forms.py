"""Feeds `heat` the files that NumPy writes. Usage: numpy_forms.py HEAT, in an empty folder."""

import io
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.lib.format import write_array


def copy(name: str) -> subprocess.CompletedProcess[str]:
    flags = ["--input", name, "--steps", "0", "--output", "out.npy"]
    return subprocess.run([sys.argv[1], *flags], capture_output=True, text=True, timeout=60)


def accepted() -> None:
    """Each type, order and byte order comes out as NumPy itself would convert and save it."""
    random = np.random.default_rng(1)
    types = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
    forms = itertools.product(types, "<>", [False, True])
    for number, (code, byte_order, fortran) in enumerate(forms):
        shape = (5, 4, 7) if number % 5 else (9, 6)
        dtype = np.dtype(byte_order + code)
        bits = random.integers(0, 2 if code == "b1" else 256, (*shape, dtype.itemsize), np.uint8)
        array = bits.view(dtype).reshape(shape)
        array[np.isnan(array)] = 0
        with Path("in.npy").open("wb") as file:
            laid_out = np.asfortranarray(array) if fortran else array
            write_array(file, laid_out, version=(1 + number % 3, 0))  # type: ignore[no-untyped-call]

        result = copy("in.npy")
        assert result.returncode == 0, (dtype, result.stderr)
        expected = io.BytesIO()
        np.save(expected, array.astype(np.float64))
        assert Path("out.npy").read_bytes() == expected.getvalue(), (dtype, fortran)


def refused() -> None:
    ones = np.ones((4, 4))
    np.save("object.npy", ones.astype(object))
    np.save("complex.npy", ones.astype(complex))
    np.save("text.npy", ones.astype(str))
    np.save("records.npy", ones.astype([("a", "f8")]))
    np.save("scalar.npy", 1.0)
    np.savez("plain.npz", ones)
    np.savez_compressed("packed.npz", ones)
    for name, cause in [
        ("object.npy", "Python objects"),
        ("complex.npy", "complex numbers"),
        ("text.npy", "strings"),
        ("records.npy", "structured records"),
        ("scalar.npy", "neither 2-D nor 3-D"),
        ("plain.npz", "archive"),
        ("packed.npz", "archive"),
    ]:
        result = copy(name)
        assert result.returncode == 1, (name, result.returncode)
        assert name in result.stderr and cause in result.stderr, result.stderr


accepted()
refused()
