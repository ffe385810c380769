"""A DICOM file as a viewer shows it (DICOM PS3.3, C.11): rescaled, windowed, bright for dense."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi
from scipy.special import expit

from paribus.audit.images import grey
from paribus.audit.images.grey import Pixels, Unreadable, Values, Window
from paribus.runtime import limits

_ENCODINGS = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read_dicom(path: Path, window: Window | None) -> Pixels:
    # Large elements stay on disk until the header has been checked.
    file: Any = pydicom.dcmread(path, force=True, defer_size=2**20)
    if not file.get("Rows") or not file.get("Columns"):
        raise Unreadable("is a DICOM file with no image in it")
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise Unreadable("has several frames; save the one to use as a file of its own")
    limits.IMAGE_PIXELS.check(file.Rows * file.Columns, "has", "Scale it down.", Unreadable)
    if "TransferSyntaxUID" not in file.file_meta:  # older files have no header that says
        file.file_meta.TransferSyntaxUID = _ENCODINGS[file.original_encoding]
    for keyword in ("RescaleSlope", "RescaleIntercept"):
        if keyword in file and file[keyword].is_empty:  # as anonymisers may leave them
            del file[keyword]
    stored = _decoded(file)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, file)[:, :, :3]
        return grey.shades(colours / np.float32(255 if colours.max() < 256 else 65_535))
    if stored.ndim == 3:
        return grey.shades(stored / np.float32(2**file.BitsStored - 1))
    if stored.dtype.kind == "f" or stored.itemsize > 2:
        return _shown(stored, stored, file, window)
    # There are at most 65,536 values, and often millions of pixels.
    possible = np.arange(256**stored.itemsize).astype(f"u{stored.itemsize}")
    table = _shown(possible.view(f"{stored.dtype.kind}{stored.itemsize}"), stored, file, window)
    shown: Pixels = table[stored.astype(possible.dtype, copy=False)]
    return shown


def _decoded(file: Any) -> Values:
    """Pillow decodes 8-bit JPEG and most JPEG 2000, and pylibjpeg the rest."""
    syntax = file.file_meta.TransferSyntaxUID
    try:
        stored: Values = file.pixel_array
    except RuntimeError as error:
        decoder = get_decoder(syntax)
        if not any(each.startswith("pylibjpeg") for each in decoder.missing_dependencies):
            raise
        if syntax in (uid.JPEGBaseline8Bit, uid.RLELossless):  # these need no more, so are damaged
            raise
        raise Unreadable(
            f"is compressed as {syntax.name}, which no installed decoder could read; run "
            'pip install "pylibjpeg[libjpeg,openjpeg]"'
        ) from error
    return stored


def _shown(values: Values, stored: Values, file: Any, window: Window | None) -> Pixels:
    """The shade of each of `values`, in the image whose pixels are `stored`."""
    measured = apply_modality_lut(values, file)
    if not np.isfinite(measured).all():
        raise Unreadable("has pixels that are not numbers")
    centre, width = _first(file, "WindowCenter"), _first(file, "WindowWidth")
    if window is not None:
        brightness = grey.through(measured, window)
    elif file.get("VOILUTSequence"):
        looked_up = apply_voi(np.rint(measured).astype(np.int64), file)
        brightness = looked_up / max(float(looked_up.max()), 1.0)
    elif centre is not None and width is not None and width > 0:
        brightness = _windowed(measured, centre, width, file.get("VOILUTFunction"))
    elif file.BitsStored == 8 and values.dtype == np.uint8 and np.array_equal(measured, values):
        brightness = measured / 255
    else:
        seen = grey.sample(stored)
        seen = apply_modality_lut(seen[seen != file.get("PixelPaddingValue")], file)
        brightness = grey.through(measured, grey.own_window(seen))
    # A file that has both marks is inverted once.
    inverted = (
        file.PhotometricInterpretation == "MONOCHROME1"
        or file.get("PresentationLUTShape") == "INVERSE"
    )
    return grey.shades(1 - brightness if inverted else brightness)


def _windowed(measured: Values, centre: float, width: float, function: str | None) -> Values:
    if function == "SIGMOID":
        brightness: Values = expit(4 * (measured - centre) / width)
        return brightness
    if function == "LINEAR_EXACT" or width < 1:
        return grey.through(measured, (centre, width))
    return grey.through(measured, (centre - 0.5, max(width - 1, 1e-3)))


def _first(file: Any, keyword: str) -> float | None:
    """A file may offer several windows, of which the first is the usual one."""
    if keyword not in file or file[keyword].VM == 0:
        return None
    value = file[keyword].value
    return float(value[0] if file[keyword].VM > 1 else value)
