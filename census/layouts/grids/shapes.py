"""GeoJSON files and shapefiles, which GDAL reads through pyogrio."""

import glob
import os
import posixpath
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import daskmr as mr

from ...text import decode
from ..table import SAMPLE_ROWS, Part, TableBatch, batches_of_rows, cell_text, count_as_read, text_size

if TYPE_CHECKING:
    import geopandas

_BESIDE_THE_ATTRIBUTES = re.compile(r".*\.(shp|shx|prj|cpg|sbn|sbx|qix|qpj|qmd)", re.IGNORECASE)
# Latin-1 keeps every byte, so each text can then be decoded as the Bureau's others are.
_BYTES = "latin-1"


def is_geojson(start: bytes) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*\{.*?"(FeatureCollection|features)"', start, re.DOTALL))


def is_attributes(file: mr.InputFile) -> bool:
    return file.basename.lower().endswith(".dbf")


def is_geometry(file: mr.InputFile) -> bool:
    """Whether this is one of the files of a shapefile that hold no attributes."""
    return bool(_BESIDE_THE_ATTRIBUTES.fullmatch(file.basename))


def with_attributes(
    files: list[mr.InputFile], storage_options: Mapping[str, Any] | None
) -> list[mr.InputFile]:
    """The files, and the `.dbf` of each `.shp` that was given without it."""
    given = {file.name.lower() for file in files}
    lone = [file.name for file in files if file.name.lower().endswith(".shp") and file.member is None]
    names = [name[:-3] + ("dbf" if name.endswith("shp") else "DBF") for name in lone]
    lacking = [name for name in names if name.lower() not in given]
    return files + (mr.list_files(lacking, storage_options=storage_options) if lacking else [])


@contextmanager
def _on_disk(files: Sequence[mr.InputFile]) -> Iterator[str]:
    """A local copy of the first file, beside the others, wherever they are stored."""
    from pyogrio.errors import DataLayerError, DataSourceError

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        paths = [
            os.path.join(folder, "shapes" + posixpath.splitext(one.basename)[1].lower()) for one in files
        ]
        for file, path in zip(files, paths, strict=True):
            with file.open() as source, open(path, "wb") as copy:
                shutil.copyfileobj(source, copy)
        try:
            yield paths[0]
        except (DataSourceError, DataLayerError) as error:
            problem = str(error).replace(paths[0], files[0].basename)
            raise mr.InputError(
                f"{files[0].name} is not readable GeoJSON or a shapefile: {problem}"
            ) from None


def _attributes(file: mr.InputFile, most: int | None = None) -> tuple[list[str], Iterator[list[object]]]:
    import pyogrio.raw

    with _on_disk([file]) as path:
        about, _, _, columns = pyogrio.raw.read(
            path, encoding=_BYTES, read_geometry=False, max_features=most, datetime_as_string=True
        )
    rows = (list(map(_cell, row)) for row in zip(*(column.tolist() for column in columns), strict=True))
    return [str(_cell(name)) for name in about["fields"]], rows


def _cell(cell: object) -> object:
    if isinstance(cell, str):
        return cell if cell.isascii() else decode(cell.encode(_BYTES))
    return None if isinstance(cell, float) and cell != cell else cell


def first_rows(file: mr.InputFile) -> list[list[str]]:
    header, rows = _attributes(file, SAMPLE_ROWS)
    return [header, *(list(map(cell_text, row)) for row in rows)]


def parts(file: mr.InputFile, columns: Sequence[int]) -> list[Part]:
    return [Part(4 * text_size(file), partial(_batches, file, columns))]


def _batches(file: mr.InputFile, columns: Sequence[int]) -> Iterator[TableBatch]:
    count_as_read(file)
    return batches_of_rows(enumerate(_attributes(file)[1], 1), columns, f"{file.name}, feature")


def read_shapes(path: str | os.PathLike[str]) -> "geopandas.GeoDataFrame":
    """The shapes in a GeoJSON file, or in the one shapefile of a folder or zip. Text is read as Latin-1."""
    import geopandas

    files = mr.list_files(path)
    if len(files) == 1 and files[0].member is None:
        shapefile = files[0].basename.lower().endswith(".shp")
        files = mr.list_files(glob.escape(files[0].name[:-3]) + "???") if shapefile else files
    layers = [one for one in files if one.basename.lower().endswith((".shp", ".json", ".geojson"))] or files
    if len(layers) != 1:
        found = ", ".join(one.basename for one in layers[:3]) or "no file"
        raise mr.InputError(f"{path} holds {found}, and not one shapefile or GeoJSON file.")
    stem = posixpath.splitext(layers[0].name)[0]
    beside = [one for one in files if posixpath.splitext(one.name)[0] == stem and one != layers[0]]
    with _on_disk([*layers, *beside]) as copy:
        return geopandas.read_file(copy, encoding=_BYTES)
