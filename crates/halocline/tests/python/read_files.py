"""Reads our files with VTK and NumPy. `cargo xtask test` has left them in the working folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOXML import vtkXMLImageDataReader

TYPES = ["f64", "f32", "u8", "i32", "u32", "i64", "u64", "bool"]
DTYPES = dict(zip(TYPES, ["f8", "f4", "u1", "i4", "u4", "i8", "u8", "u1"], strict=True))
NAMES = [*TYPES, 'a "<name>" &\tü', "unnamed", "profile", "flux", "wrapped", "velocity"]


def images(index: str) -> Iterator[tuple[float, vtkImageData]]:
    """The time and image of each entry. VTK alone has no reader for the index."""
    for entry in ElementTree.parse(index).iterfind("Collection/DataSet"):
        reader = vtkXMLImageDataReader()
        reader.SetFileName(entry.attrib["file"])
        reader.Update()
        time, image = float(entry.attrib["timestep"]), reader.GetOutput()
        assert image.GetFieldData().GetArray("TimeValue").GetValue(0) == time
        yield time, image


def check_array(image: vtkImageData, name: str, frame: int, shape: list[int]) -> None:
    """Holds each value to the place at which VTK says that it lies."""
    last = len(shape) - 1
    points = np.array([image.GetPoint(n) for n in range(image.GetNumberOfPoints())])
    assert not points[:, last + 1 :].any()
    index = ((points - [-1.0, 0.0, 1.0]) / [0.5, 2.0, 0.25])[:, : last + 1]
    extent = np.array(shape)
    if name == "flux":
        index[:, 0] += 0.5
        extent[0] += 1
    if name == "wrapped":
        index[:, last] += 0.5
    assert sorted(map(tuple, index)) == list(np.ndindex(*extent)), name
    if name == "profile":
        index[:, :last] = 0

    expected = NAMES.index(name) + frame + index @ [7, 19, 43][: last + 1]
    if name == "bool":
        expected %= 2
    if name == "velocity":
        expected = np.stack([expected, expected + 1, 0 * expected], axis=1)
    found = vtk_to_numpy(image.GetPointData().GetArray(name))
    assert found.dtype == np.dtype(DTYPES.get(name, "f8")), (name, found.dtype)
    assert np.array_equal(found, expected), (name, shape, found, expected)


def check_series(shape: list[int]) -> None:
    seen = []
    for time, image in images(f"{len(shape)} & <ü>.pvd"):
        data = image.GetPointData()
        for name in map(data.GetArrayName, range(data.GetNumberOfArrays())):
            check_array(image, name, round(10 * time), shape)
            seen.append((time, name))
        assert not data.HasArray("velocity") or data.GetVectors().GetName() == "velocity"
    assert sorted(seen) == sorted((time, name) for time in [0.0, 0.1] for name in NAMES)


def checksum(array: NDArray[Any]) -> str:
    """As the docs describe it."""
    z: NDArray[Any] = array.ravel().view(f"u{array.itemsize}").astype(np.uint64)
    z += np.arange(1, z.size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return f"{int((z ^ z >> 31).sum()):016x}"


def load_checkpoint(folder: Path) -> dict[str, NDArray[Any]]:
    manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    arrays = {}
    for entry in manifest["fields"] + manifest["traces"]:
        array = arrays[entry["name"]] = np.load(folder / entry["file"])
        assert (list(array.shape), checksum(array)) == (entry["shape"], entry["checksum"]), entry
    return arrays


def check_heat() -> None:
    """A run of 4 steps and one that resumed it left one series, a checkpoint and an output."""
    frames, output = dict(images("heat.pvd")), np.load("out.npy")
    assert list(frames) == [0, 2, 4, 6, 7]
    last = vtk_to_numpy(frames[7].GetPointData().GetScalars())
    assert output.any() and np.array_equal(last.reshape(output.shape, order="F"), output)
    assert np.array_equal(load_checkpoint(Path("saved"))["u"], output)


for grid in [5], [3, 4], [3, 5, 2]:
    check_series(grid)
check_heat()
fixture = Path(__file__).parents[3] / "halocline-sim/tests/fixtures/checkpoint-format-1"
assert len(load_checkpoint(fixture)) == 10
