from contextlib import suppress

import cv2
import mmcv
import numpy as np
import pytest
from PIL import ExifTags, Image
from pydicom import Dataset
from pydicom.data import get_testdata_file
from pydicom.pixels import get_decoder
from pydicom.uid import JPEGLSLossless
from standins import write_dicom

from mmikl import InputError, read_image
from mmikl.core.footage import open_footage
from mmikl.core.images import inspect_image, unlabelled_images
from mmikl.core.video import Video

NOISE = np.random.default_rng(0).integers(0, 255, (60, 90, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_size_is_the_one_that_the_hosts_see(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"a{suffix}"
    Image.fromarray(NOISE).save(path, exif=exif)
    if suffix == ".webp" and orientation != 1 and np.array_equal(cv2.imread(str(path)), cv2.imread(str(path), -1)):
        with pytest.raises(InputError, match="which this OpenCV passes over"):
            inspect_image(path)
        return
    assert inspect_image(path).size == mmcv.imread(str(path)).shape[1::-1]
    assert np.array_equal(read_image(path), mmcv.imread(str(path)))


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_truncated_image_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(NOISE).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        inspect_image(path)


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "P", "1"])
def test_grey_and_alpha_give_three_channels_under_any_name(tmp_path, mode):
    picture = Image.fromarray(NOISE).convert(mode)
    picture.save(tmp_path / "Röntgen 片.png")
    assert np.array_equal(read_image(tmp_path / "Röntgen 片.png")[..., ::-1], picture.convert("RGB"))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_12_bits_in_a_16_bit_file_keep_their_contrast_despite_a_hot_pixel(tmp_path, name, channels):
    deep = NOISE[..., :channels].astype(np.uint16) * 16
    deep[0, 0] = 65535
    cv2.imwrite(str(tmp_path / name), deep)
    assert inspect_image(tmp_path / name).conversion == "deep"
    assert np.abs(read_image(tmp_path / name)[1:].astype(int) - NOISE[1:, :, :channels]).max() <= 1


def test_a_float_tiff_is_stretched(tmp_path):
    Image.fromarray(NOISE[..., 0].astype(np.float32) / 1000).save(tmp_path / "a.tif")
    assert np.abs(read_image(tmp_path / "a.tif").astype(int) - NOISE[..., :1]).max() <= 1


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (dict(WindowCenter=228, WindowWidth=256), [0, 0, 100, 255]),
        (
            dict(WindowCenter=[228, 9], WindowWidth=[256, 9], PhotometricInterpretation="MONOCHROME1"),
            [255, 255, 155, 0],
        ),
        (dict(WindowCenter=128, WindowWidth=256, RescaleSlope=0.5, RescaleIntercept=-10), [0, 40, 90, 245]),
        ({}, [0, 50, 100, 255]),
    ],
)
def test_dicom_looks_as_a_viewer_shows_it(tmp_path, header, expected):
    write_dicom(tmp_path / "a.dcm", np.tile(np.array([0, 100, 200, 510], np.uint16), (6, 1)), **header)
    assert read_image(tmp_path / "a.dcm")[0, :, 0].tolist() == expected


@pytest.mark.parametrize(("spacing", "expected"), [([0.1, 0.1], 0.1), ([0.1, 0.2], None), (None, None)])
def test_a_dicom_file_with_no_suffix_is_found_with_its_spacing(tmp_path, spacing, expected):
    write_dicom(tmp_path / "IM0001", np.zeros((6, 4), np.uint16), ImagerPixelSpacing=spacing)
    (tmp_path / "README").write_text("Not an image.")
    ((name, size, found),) = ((i.name, i.size, i.spacing) for i in unlabelled_images(tmp_path).images)
    assert (name, size, found) == ("IM0001", (4, 6), expected)


def test_a_truncated_or_many_framed_dicom_file_is_refused(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", np.zeros((2, 60, 40), np.uint16))
    with pytest.raises(InputError, match="holds 2 frames"):
        inspect_image(path)
    path.write_bytes(write_dicom(path, np.zeros((60, 40), np.uint16)).read_bytes()[:-999])
    with pytest.raises(InputError, match="truncated"):
        inspect_image(path)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [13_100, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "a.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
    with pytest.raises(InputError, match="more than 170,000,000 pixels"):
        inspect_image(tmp_path / "a.pgm")


def test_video_frames_come_in_any_order(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "läuft.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (32, 16))
    for shade in range(0, 250, 50):
        writer.write(np.full((16, 32, 3), shade, np.uint8))
    writer.release()
    frames = list(Video.open(tmp_path / "läuft.avi").records())
    assert [frame.size for frame in frames] == [(32, 16)] * 5
    shades = [read_image(frames[index].path, frames[index].video_frame).mean() for index in (1, 1, 4, 2)]
    assert shades == pytest.approx([50, 50, 200, 100], abs=3)
    (tmp_path / "text.mp4").write_text("Not a video.")
    with pytest.raises(InputError, match="not a video"):
        Video.open(tmp_path / "text.mp4")


def test_an_orientation_in_xmp_alone_turns_nothing(tmp_path):
    Image.new("RGB", (60, 40)).save(tmp_path / "a.jpg", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert inspect_image(tmp_path / "a.jpg").size == read_image(tmp_path / "a.jpg").shape[1::-1] == (60, 40)


def test_a_16_bit_ppm_is_deep(tmp_path):
    cv2.imwrite(str(tmp_path / "a.ppm"), np.arange(48, dtype=np.uint16).reshape(4, 4, 3) * 80)
    cv2.imwrite(str(tmp_path / "b.ppm"), np.arange(48, dtype=np.uint8).reshape(4, 4, 3))
    assert [inspect_image(tmp_path / name).conversion for name in ("a.ppm", "b.ppm")] == ["deep", None]


def test_a_stack_and_a_format_that_the_hosts_lack_are_refused(tmp_path):
    page = Image.new("L", (8, 6))
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "preview.tif", save_all=True, append_images=[page.resize((4, 3))])
    page.save(tmp_path / "a.tga")
    assert inspect_image(tmp_path / "preview.tif").size == (8, 6)
    for name, message in {"stack.tif": "several pages", "a.tga": "TGA"}.items():
        with pytest.raises(InputError, match=message):
            inspect_image(tmp_path / name)


def test_a_truncated_video_is_pointed_out(tmp_path, capsys):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (64, 64))
    for frame in np.random.default_rng(0).integers(0, 255, (20, 64, 64, 3), np.uint8):
        writer.write(frame)
    writer.release()
    whole = (tmp_path / "a.avi").read_bytes()
    (tmp_path / "a.avi").write_bytes(whole[: len(whole) // 2])
    assert len(list(Video.open(tmp_path / "a.avi").records())) < 12 and "states 20 frames" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp", ".dcm"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_image_is_read_or_refused_and_never_crashes(tmp_path, suffix):
    path, rng, small = tmp_path / f"a{suffix}", np.random.default_rng(0), Image.fromarray(NOISE[:6, :8])
    if suffix == ".dcm":
        write_dicom(path, NOISE[:6, :8, 0].astype(np.uint16), PixelSpacing=[1, 1], WindowCenter=9, WindowWidth=9)
    else:
        small.save(path, **dict(save_all=True, append_images=[small.reduce(2)]) if suffix == ".tif" else {})
    whole = path.read_bytes()
    for place in rng.integers(len(whole), size=300):
        path.write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        with suppress(InputError):
            assert min(inspect_image(path).size) > 0


def item(**elements):
    entry = Dataset()
    entry.update(elements)
    return [entry]


def table(first, bits, values):
    entry = Dataset()
    entry.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(values), first, bits])
    entry.add_new("LUTData", "US", values)
    return [entry]


ENHANCED = item(
    PixelMeasuresSequence=item(PixelSpacing=[0.2, 0.2]),
    PixelValueTransformationSequence=item(RescaleSlope=0.5, RescaleIntercept=-10),
)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (dict(WindowCenter=100, WindowWidth=400, VOILUTFunction="SIGMOID"), [69, 128, 186, 251]),
        (dict(WindowCenter=150, WindowWidth=300, VOILUTFunction="LINEAR_EXACT"), [0, 85, 170, 255]),
        (
            dict(WindowCenter=228, WindowWidth=256, PresentationLUTShape="INVERSE", RescaleSlope=None),
            [255, 255, 155, 0],
        ),
        (dict(VOILUTSequence=table(100, 8, [n // 2 + 9 for n in range(400)])), [9, 9, 59, 208]),
        (dict(VOILUTSequence=table(-1, 12, [0, 819, 4095]), RescaleSlope=0.01, RescaleIntercept=-1), [0, 51, 255, 255]),
        (dict(ModalityLUTSequence=table(100, 16, [7, 9]), WindowCenter=128, WindowWidth=256), [7, 7, 9, 9]),
        (
            dict(
                SharedFunctionalGroupsSequence=ENHANCED,
                PerFrameFunctionalGroupsSequence=item(FrameVOILUTSequence=item(WindowCenter=128, WindowWidth=256)),
            ),
            [0, 40, 90, 245],
        ),
    ],
)
def test_dicoms_tables_and_window_functions(tmp_path, header, expected):
    write_dicom(tmp_path / "a.dcm", np.tile(np.array([0, 100, 200, 510], np.uint16), (6, 1)), **header)
    assert read_image(tmp_path / "a.dcm")[0, :, 0].tolist() == expected


def test_an_8_bit_dicom_file_is_not_stretched_and_an_enhanced_one_has_its_spacing(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", NOISE[..., 0] // 2, SharedFunctionalGroupsSequence=ENHANCED)
    assert np.array_equal(read_image(path)[..., 0], NOISE[..., 0] // 2) and inspect_image(path).spacing == 0.2


def test_a_compressed_dicom_file_is_read_or_its_decoder_is_named():
    packed, plain = (get_testdata_file(f"MR_small{kind}.dcm", download=False) for kind in ("_jpeg_ls_lossless", ""))
    if get_decoder(JPEGLSLossless).is_available:
        assert np.array_equal(read_image(packed), read_image(plain))
    else:
        with pytest.raises(InputError, match="pip install python-gdcm"):
            read_image(packed)


def test_what_a_folder_holds_besides_sound_images_is_counted(tmp_path, capsys):
    for name in ("a.png", "b.gif", "c.jfif"):
        Image.fromarray(NOISE).save(tmp_path / name)
    for name in ("cut.png", "empty.png", "notes.txt"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"cut.png is truncated.*'empty.png'"):
        unlabelled_images(tmp_path)
    assert [image.name for image in open_footage(tmp_path).stills] == ["a.png", "c.jfif"]
    said = capsys.readouterr().err
    assert "passing over 1 file in" in said and "leaving out 2 images" in said
