"""Arrays in NumPy's own files."""

import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.errors import FormatError
from opweave.formats.atomic import replacing
from opweave.ir import dtypes


def load_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The array in a .npy file, or those in a .npz file by name. Nothing is unpickled."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            # An archive may hold other files too, such as those that macOS adds.
            return {name: each for name, each in loaded.items() if isinstance(each, np.ndarray)}
    except MemoryError as error:
        raise FormatError(f"{path}: its header asks for too much: {error}") from None
    except (ValueError, EOFError, tokenize.TokenError, zipfile.BadZipFile, zlib.error):
        raise FormatError(f"{path}: not a .npy or .npz file of numbers") from None


def save_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write a .npz file. Types that NumPy cannot store, such as bfloat16, are widened."""
    # Not `savez`, whose own keywords would clash with arrays named "file" or "allow_pickle".
    with replacing(path) as (file,), zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            if array.dtype.type.__module__ != "numpy":
                array = array.astype(np.float32 if dtypes.is_float(array.dtype) else np.int8)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
