import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

from common.data import images
from common.errors import UserError

pillow_heif.register_heif_opener()  # for writing
COLOURS = np.array(
    [[(200, 30, 30), (30, 200, 30), (30, 30, 200)], [(0, 0, 0), (255, 255, 255), (90, 90, 90)]]
)
CLEAN = Image.fromarray(COLOURS.repeat(32, 0).repeat(32, 1).astype(np.uint8))


def difference(picture, expected):
    return np.abs(np.asarray(picture.image, float) - np.asarray(expected.convert("RGB"))).mean()


def cleared_white():
    pixels = np.array(CLEAN.convert("RGBA"))
    pixels[(pixels == 255).all(-1)] = 0
    return Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("image", "image_format", "tolerance"),
    [
        (CLEAN.quantize(), "PNG", 0),
        (CLEAN.quantize(), "GIF", 0),
        (cleared_white(), "PNG", 0),
        (CLEAN.convert("CMYK"), "JPEG", 2),
        (CLEAN, "WEBP", 3),
        (CLEAN, "HEIF", 3),
    ],
)
def test_other_forms_give_the_clean_picture(tmp_path, image, image_format, tolerance):
    image.save(tmp_path / "misnamed.JPG", image_format, quality=95)
    assert difference(images.load(tmp_path / "misnamed.JPG"), CLEAN) <= tolerance


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey(image_format):
    deep = np.asarray(CLEAN.convert("L")).astype(np.uint16) * 257
    assert difference(images.load(images.encode(deep, image_format)), CLEAN.convert("L")) == 0


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_rotation_is_applied(image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = CLEAN.transpose(Image.Transpose.ROTATE_90)
    options = {} if image_format == "TIFF" else {"quality": 95}
    picture = images.load(images.encode(turned, image_format, exif=exif.tobytes(), **options))
    assert picture.full_size == CLEAN.size
    assert difference(picture, CLEAN) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_pillows_even_beside_an_odd_tag(orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "maker"
    encoded = images.encode(CLEAN, "JPEG", exif=exif.tobytes())
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded)))
    resolution_as_text = encoded.replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert resolution_as_text != encoded and difference(images.load(resolution_as_text), expected) == 0


def test_a_large_jpeg_is_reduced_but_keeps_its_size():
    picture = images.load(images.encode(CLEAN.resize((1920, 1280)), "JPEG"), at_least=300)
    assert (picture.image.size, picture.full_size) == ((480, 320), (1920, 1280))


def test_white_ink_on_a_clear_sheet_stays_visible():
    pixels = np.full((8, 8, 4), 255, np.uint8)
    pixels[:4, :, 3] = 0
    assert images.load(pixels).image.convert("L").getextrema() == (0, 255)


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    png = bytearray(images.encode(CLEAN))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(UserError, match="250 megapixels"):
        images.load(bytes(png))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (images.encode(CLEAN, "JPEG")[:-20], "damaged .*truncated"),
        (
            images.encode(CLEAN, "JPEG").replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"),
            "unsupported.*12",
        ),
        (images.encode(CLEAN, "GIF")[:20], "damaged"),
        (images.encode(CLEAN, "TIFF", compression="tiff_lzw")[:100], "damaged"),
        (images.encode(CLEAN, "TGA"), "unsupported"),
        ("absent.jpg", "absent.jpg cannot be read: No such file"),
        (np.zeros((8, 8, 3)), "uint8"),
        (np.zeros((3, 8, 8), np.uint8), "shape"),
        (7, "not int"),
    ],
    ids=range(10),
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_bad_input_is_explained(source, message):
    with pytest.raises(UserError, match=message):
        images.load(source)


def swapped_primaries():
    """A profile whose red is sRGB's blue, and the other way round."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_a_colour_profile_is_applied_once(image_format):
    stored = Image.merge("RGB", CLEAN.split()[::-1])
    options = {} if image_format == "TIFF" else {"quality": 95}
    picture = images.load(images.encode(stored, image_format, icc_profile=swapped_primaries(), **options))
    assert difference(picture, CLEAN) < 3
    assert difference(images.load(images.encode(picture.image)), picture.image) == 0


def test_a_broken_profile_is_ignored():
    assert difference(images.load(images.encode(CLEAN, icc_profile=b"broken")), CLEAN) == 0


def test_a_loaded_picture_is_not_turned_again():
    exif = Image.Exif()
    exif[0x0112] = 6
    once = images.load(images.encode(CLEAN, exif=exif.tobytes())).image
    assert images.load(once).image.size == once.size == CLEAN.size[::-1]


def test_an_avif_is_cropped():
    # Pillow writes no crop, so a profile of the same length makes room for one.
    encoded = images.encode(CLEAN, "AVIF", quality=95, icc_profile=bytes(28))
    crop = b"clap" + struct.pack(">4IiIiI", 64, 1, 32, 1, 16, 1, -16, 1)
    encoded = bytearray(encoded.replace(b"colrprof" + bytes(28), crop))
    links, number = encoded.index(b"ipma") + 15, 4
    encoded[encoded.index(number, links)] |= 0x80  # a crop must be marked as essential
    picture = images.load(bytes(encoded))
    assert picture.full_size == (64, 32) and difference(picture, CLEAN.crop((32, 0, 96, 32))) < 3


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "HEIF", "AVIF", "BMP", "GIF", "WEBP"])
def test_pillows_own_pixel_limit_is_raised_only_on_request(monkeypatch, image_format):
    encoded = images.encode(CLEAN, image_format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(UserError, match="allow_large_pictures"):
        images.load(images.encode(CLEAN, "TIFF"))
    assert Image.MAX_IMAGE_PIXELS == 100
    images.allow_large_pictures()
    assert images.load(encoded).full_size == CLEAN.size


def test_a_command_reads_a_picture_past_pillows_limit(command_here, monkeypatch, tmp_path):
    CLEAN.save(tmp_path / "large.tif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    done = command_here("mnist.predict", tmp_path / "large.tif")
    assert done.returncode == 0 and '"digit"' in done.stdout


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "TIFF", "WEBP", "AVIF", "MPO"])
def test_further_frames_are_noticed(image_format):
    several = images.encode(CLEAN, image_format, save_all=True, append_images=[ImageOps.flip(CLEAN)])
    assert images.has_more_frames(several) == (image_format != "MPO")
    assert not images.has_more_frames(images.encode(CLEAN, image_format))
