"""Reading shape files: GeoJSON, GIS layers, and those of ImageJ, LabelMe, Labkit and COCO."""

import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.images.coco import CocoFile
from rulekb.io.images.decoding import translate_decode_errors
from rulekb.io.images.discovery import is_shape_file
from rulekb.io.images.imagej_rois import parse_rois, read_overlay
from rulekb.io.images.labelme import parse_labelme
from rulekb.io.images.labkit import parse_labkit
from rulekb.io.images.shapes import Shape, ShapeFile

# The properties that may hold a shape's class, in order of preference. Shapefiles truncate names
# to 10 characters.
_CLASS_FIELDS = (
    "classification",
    "classifica",
    "class",
    "classname",
    "cname",
    "label",
    "category",
    "landcover",
    "classid",
    "classvalue",
    "name",
    "code",
)
_GIS_SIGNATURES = (b"SQLite", b"\0\0\x27\x0a", b"PK")  # GeoPackage, Shapefile and ZIP.


def read_shape_file(path: Path) -> ShapeFile | CocoFile:
    """Read the shapes in `path`, which is a shape file or a TIFF with an ImageJ overlay."""
    suffix = path.suffix.lower()
    with translate_decode_errors(path):
        if not is_shape_file(path):
            return read_overlay(path)
        _check_size(path.stat().st_size, path)
        if suffix.endswith(("json", "labeling")):
            return _read_json(path)
        if suffix == ".roi":
            return parse_rois([(path.read_bytes(), path.stem)], path)
        return _read_archive(path) if suffix == ".zip" else _read_gis_layers(path)


def _check_size(byte_count: int, path: Path) -> None:
    if byte_count > limits.MAX_SHAPE_BYTES:
        raise RulekbError(
            f"has {byte_count:,} bytes; the limit for shape files is {limits.MAX_SHAPE_BYTES:,}",
            path,
        )


def _read_archive(path: Path) -> ShapeFile:
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(entry.file_size for entry in archive.infolist()), path)
        entries = [
            (archive.read(name), Path(name).stem)
            for name in archive.namelist()
            if re.search(r"(^|/)[^./][^/]*\.roi$", name)
        ]
        if entries:
            return parse_rois(entries, path)
        if not any(name.lower().endswith(".shp") for name in archive.namelist()):
            raise RulekbError("contains neither ImageJ ROIs nor a Shapefile", path)
    return _read_gis_layers(path)


def _read_json(path: Path) -> ShapeFile | CocoFile:
    content = json.loads(path.read_bytes())
    # QuPath may export a bare list of features.
    document = content if isinstance(content, dict) else {"features": content}
    if "shapes" in document:
        return parse_labelme(document, path)
    if {"images", "annotations"} <= document.keys():
        return CocoFile(document, path)
    if {"interval", "labels"} <= document.keys():
        return parse_labkit(document, path)
    if "features" in document or "type" in document:
        return _parse_geojson(document, path)
    raise RulekbError("is neither GeoJSON nor a LabelMe, COCO or Labkit file", path)


def _parse_geojson(document: dict[str, Any], path: Path) -> ShapeFile:
    features = list(_iter_features(document.get("features", [document])))
    has_classifications = any(properties.get("classification") for _, properties in features)
    shapes = []
    for geometry, properties in features:
        if has_classifications:  # In QuPath, the name of an unclassified object is not a class.
            properties.pop("name", None)
        if geometry:
            plane = geometry.get("plane", {})
            shape = _build_shape(shapely.geometry.shape(geometry), properties)
            shapes.append(shape._replace(plane=(plane.get("z", 0), plane.get("t", 0))))
    if not document.get("crs"):
        return ShapeFile(path, "unspecified", shapes)
    crs_text = json.dumps(document["crs"]).replace("CRS84", "EPSG:4326")
    if not (code := re.search(r"(EPSG|ESRI)\W.*?(\d{4,6})\b", crs_text, re.I)):
        raise RulekbError(f"is in an unknown CRS: {crs_text[:200]}", path)
    return ShapeFile(path, "map", shapes, crs=f"{code[1]}:{code[2]}")


def _iter_features(features: list[dict[str, Any]]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the geometry and properties of `features` and of their child objects in QuPath."""
    for feature in features:
        properties = feature.get("properties") or {}
        yield feature.get("geometry", feature), properties
        yield from _iter_features(properties.get("childObjects", []))


def _format_classification(classification: dict[str, Any] | list[str]) -> str:
    """Return the full name of a QuPath class, such as `Tumor: Positive`."""
    if isinstance(classification, list):
        return ": ".join(classification)
    names = classification.get("names") or [classification.get("name") or ""]
    parent = classification.get("parentClass")
    return ": ".join(filter(None, [parent and _format_classification(parent), *names]))


def _build_shape(geometry: Any, properties: dict[str, Any], default_name: str = "") -> Shape:
    """Name `geometry` after the first of its `properties` that holds a class."""
    if {"region", "class", "confidence"} <= properties.keys():  # A region that rulekb exported.
        return Shape(geometry, properties["class"] or "unlabelled", is_exact_name=True)
    fields = {re.sub(r"[_ ]", "", key.lower()): value for key, value in properties.items()}
    for field in _CLASS_FIELDS:
        value = fields.get(field)
        if isinstance(value, dict | list):
            return Shape(geometry, _format_classification(value), is_exact_name=True)
        if value not in (None, "") and value == value:  # NaN is a missing number.
            may_have_counter = field in ("label", "name") or re.search(r"-\d+$", str(value))
            return Shape(geometry, str(value), is_exact_name=not may_have_counter)
    return Shape(geometry, default_name)


def _read_gis_layers(path: Path) -> ShapeFile:
    """Read all layers of a GeoPackage or Shapefile.

    Without a class field, the class is the layer's name if there are several layers, and otherwise
    the value of the only text field.
    """
    try:
        import pyogrio.raw
    except ImportError as error:
        raise RulekbError(
            'is a GIS file, which requires pyogrio: pip install "rulekb[geo]"', path
        ) from error
    with path.open("rb") as file:  # GDAL would open any of its formats, whatever the suffix.
        if not file.read(6).startswith(_GIS_SIGNATURES):
            raise RulekbError("is neither a GeoPackage nor a Shapefile", path)
    shapes = []
    crs_names = set()
    with warnings.catch_warnings(action="ignore"):
        layers = [name for name, geometry in pyogrio.list_layers(path.absolute()) if geometry]
        for layer in layers:
            metadata, _, geometries, columns = pyogrio.raw.read(path.absolute(), layer=layer)
            crs_names.add(None if "Undefined" in (metadata["crs"] or "")[:20] else metadata["crs"])
            text_fields = metadata["fields"][metadata["dtypes"] == "object"]
            for geometry, *row in zip(shapely.from_wkb(geometries), *columns, strict=True):
                properties = dict(zip(metadata["fields"], row, strict=True))
                text = properties[text_fields[0]] if len(text_fields) == 1 else None
                default_name = layer if len(layers) > 1 else str(text or "")
                shapes.append(_build_shape(geometry, properties, default_name))
    if len(crs_names) > 1:
        raise RulekbError("has layers in different CRSs; save them all in the same one", path)
    return ShapeFile(path, "map", shapes, crs=next(iter(crs_names), None))
