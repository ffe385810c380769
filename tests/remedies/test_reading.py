"""Images are read as a viewer shows them."""

import struct
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import pixels

import paribus as pb

RAMP = np.arange(64 * 64).reshape(64, 64)


def write_dicom(path, stored, photometric="MONOCHROME2", bits=None, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    file.set_pixel_data(stored, photometric, bits or 8 * stored.itemsize)
    for keyword, value in tags.items():
        setattr(file, keyword, value)
    file.save_as(path, enforce_file_format=True)
    return path


def close(found, expected, shades=1):
    return np.abs(found.astype(float) - expected).max() <= shades


def test_dicom_is_rescaled_and_then_windowed(tmp_path):
    tags = {"RescaleSlope": 0.5, "RescaleIntercept": -1024}
    windows = {"WindowCenter": [40, -600], "WindowWidth": [400, 1500]}
    path = write_dicom(tmp_path / "ct", RAMP.astype("u2"), **tags, **windows)
    hounsfield = RAMP / 2 - 1024
    assert close(pb.read_image(path), 255 * np.clip((hounsfield + 160) / 399, 0, 1))
    lung = pb.read_image(path, window=(-600, 1500))
    assert close(lung, 255 * np.clip((hounsfield + 1350) / 1500, 0, 1))


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("stored", [RAMP.astype("u2"), (RAMP - 2000).astype("i2")])
def test_windows_agree_with_pydicom(tmp_path, function, stored):
    tags = {"WindowCenter": 700, "WindowWidth": 20, "VOILUTFunction": function}
    file = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", stored, **tags))
    theirs = pixels.apply_windowing(np.clip(file.pixel_array, 500, 900), file)
    assert close(pb.read_image(path), 255 * (theirs - np.iinfo(stored.dtype).min) / 65_535, 0.51)


@pytest.mark.parametrize("tags", [{}, {"PresentationLUTShape": "INVERSE"}])
def test_inverted_grey_reads_as_its_plain_twin(tmp_path, tags):
    plain = write_dicom(tmp_path / "a.dcm", RAMP.astype("u2"), bits=12)
    twin = write_dicom(tmp_path / "b.dcm", (4095 - RAMP).astype("u2"), "MONOCHROME1", 12, **tags)
    assert close(pb.read_image(twin), pb.read_image(plain))
    assert close(pb.read_image(plain), RAMP * 255 / 4095)


def test_a_lookup_table_is_applied(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 12])
    table.add_new("LUTData", "US", (RAMP.ravel() ** 2 // 4095).tolist())
    path = write_dicom(tmp_path / "a.dcm", RAMP.astype("u2"), VOILUTSequence=[table])
    assert close(pb.read_image(path), 255 * (RAMP / 4095) ** 2)


@pytest.mark.parametrize("slope", [None, 1, ""])
def test_tags_that_change_nothing_leave_no_trace_of_the_scanner(tmp_path, slope):
    stored = (60 + RAMP % 100).astype("u1")
    tags = {} if slope is None else {"RescaleSlope": slope, "RescaleIntercept": slope and 0}
    assert np.array_equal(pb.read_image(write_dicom(tmp_path / "a.dcm", stored, **tags)), stored)


def test_padding_does_not_set_the_range(tmp_path):
    stored = np.vstack([RAMP, np.full((64, 64), 60_000)]).astype("u2")
    path = write_dicom(tmp_path / "a.dcm", stored, PixelPaddingValue=60_000)
    assert close(pb.read_image(path)[:64], RAMP * 255 / 4095)


def test_colour_and_compressed_dicom(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    file = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", colours, "RGB"))
    file.compress(pydicom.uid.RLELossless)
    file.save_as(tmp_path / "b.dcm")
    assert np.array_equal(pb.read_image(tmp_path / "a.dcm"), colours)
    assert np.array_equal(pb.read_image(tmp_path / "b.dcm"), colours)


@pytest.mark.skipif(bool(find_spec("pylibjpeg") or find_spec("gdcm")), reason="has more decoders")
def test_a_compressed_dicom_is_decoded_or_the_decoder_is_named():
    folder = Path(pydicom.__file__).parent / "data" / "test_files"
    plain, packed = (pb.read_image(folder / f"MR_small{end}.dcm") for end in ("", "_jp2klossless"))
    assert np.array_equal(packed, plain)
    for name in ("SC_rgb_jpeg_gdcm", "JPGExtended", "MR_small_jpeg_ls_lossless"):
        with pytest.raises(pb.DataError, match=r'compressed as JPEG.*pip install "pylibjpeg'):
            pb.read_image(folder / f"{name}.dcm")


@pytest.mark.parametrize("ending", ["png", "tiff"])
@pytest.mark.parametrize("stored", [RAMP, RAMP * 16, RAMP + 32_768])
def test_deep_images_keep_their_contrast_despite_a_hot_pixel(tmp_path, stored, ending):
    stored = stored.astype("u2")
    stored[-1, -1] = 65_535
    Image.fromarray(stored).save(path := tmp_path / f"deep.{ending}")
    assert close(pb.read_image(path), RAMP * 255 / 4095)


def test_a_photograph_is_turned_upright(tmp_path):
    picture, exif = Image.fromarray((RAMP[:32] // 8).astype("u1")), Image.Exif()
    exif[0x0112] = 6
    picture.save(path := tmp_path / "a.jpg", exif=exif, quality=98)
    assert close(pb.read_image(path), np.rot90(picture, -1), 4)


def claiming(side):
    """A PNG file of a few bytes whose header claims this size."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_unreadable_files_keep_their_rows_and_are_listed_without_their_names(tmp_path, files):
    (tmp_path / "smith_text.png").write_text("Jane Smith")
    (tmp_path / "smith_cut.png").write_bytes(files[0].read_bytes()[:200])
    (tmp_path / "smith_large.png").write_bytes(claiming(9000))
    (tmp_path / "smith_huge.png").write_bytes(claiming(100_000))
    write_dicom(tmp_path / "smith_film.dcm", np.zeros((3, 8, 8), "u2"), PatientName="Smith^Jane")
    write_dicom(tmp_path / "smith_wide.dcm", np.zeros((8, 8), "u2"), Rows=60_000, Columns=60_000)
    reasons = {
        "smith_gone": "was not found",
        "smith_text": "is not a PNG",
        "smith_cut": "cut short",
        "smith_large": "81,000,000 pixels, and the limit is 80,000,000",
        "smith_huge": "limit of 80,000,000",
        "smith_film": "several frames",
        "smith_wide": "limit is 80,000,000",
        "": "no file name",
    }
    table = {"file": ["scan0", *reasons, "scan1.png"]}
    found = pb.embed_images(table, images="file", image_root=tmp_path, backbone="pixels")
    assert found.readable.tolist() == [True, *[False] * 8, True]
    assert np.isnan(found.features[1:-1]).all()
    for row, words in enumerate(reasons.values(), 1):
        assert words in found.unreadable[row]
    shown = f"{found} {found.to_dict()} {found.report(tmp_path / 'r.html').read_text()}"
    assert "Row 2: the image was not found" in shown
    assert "smith" not in shown.casefold()


def test_damaged_files_never_stop_a_run(tmp_path, files):
    Image.open(files[0]).save(tmp_path / "a.jpg")
    write_dicom(tmp_path / "a.dcm", RAMP[:8, :8].astype("u2"), WindowCenter=9, WindowWidth=99)
    rng, damaged = np.random.default_rng(0), []
    for original in (files[0], tmp_path / "a.jpg", tmp_path / "a.dcm"):
        for number in range(60):
            content = np.frombuffer(original.read_bytes(), np.uint8).copy()
            content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
            damaged.append(tmp_path / f"damaged{number}{original.suffix}")
            damaged[-1].write_bytes(content.tobytes())
    found = pb.embed_images(damaged, backbone="pixels")
    assert 30 < len(found.unreadable) < 170
    assert np.array_equal(np.isfinite(found.features).all(axis=1), found.readable)
