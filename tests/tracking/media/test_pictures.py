"""Which pixels an image or a video gets."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest
import torch
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays

import skelly
from skelly.tracking.media import value

RGB = np.random.default_rng(0).integers(256, size=(6, 7, 3), dtype=np.uint8)
FRAMES = np.random.default_rng(1).integers(256, size=(5, 6, 7, 3), dtype=np.uint8)


def pixels_of(image):
    return np.asarray(PIL.Image.open(io.BytesIO(image.encoded().content)))


def frames_of(item):
    movie = PIL.Image.open(io.BytesIO(item["content"]))
    frames = [
        (np.asarray(f.convert("RGB")), f.info["duration"])
        for f in PIL.ImageSequence.Iterator(movie)
    ]
    return np.stack([pixels for pixels, _ in frames]), [duration for _, duration in frames]


@pytest.mark.parametrize(
    "data",
    [
        RGB,
        RGB.tolist(),
        RGB.transpose(2, 0, 1),
        RGB[None],
        RGB / 255,
        RGB.astype("float32"),
        (RGB / 255).astype("float16"),
        RGB.astype("int64"),
        PIL.Image.fromarray(RGB),
        torch.tensor(RGB),
        torch.tensor(RGB / 255, requires_grad=True).permute(2, 0, 1),
        torch.tensor(RGB).bfloat16(),
    ],
)
def test_every_usual_form_gives_the_same_pixels_and_no_remark(data, capsys):
    image = skelly.Image(data)
    assert np.array_equal(pixels_of(image), RGB)
    assert image.caption is None and capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("row", "levels", "remark"),
    [
        (np.array([0, 1], "uint8"), [0, 1], None),
        ([0, 1], [0, 1], None),
        ([False, True], [0, 255], None),
        ([0.0, 0.0], [0, 0], None),
        ([-0.03, 0.5, 1.04], [0, 128, 255], None),
        ([0.0, 3.0], [0, 3], None),
        ([-2.0, 99.6, 260.0], [0, 100, 255], None),
        ([-1.0, 0.0, 0.5], [0, 128, 191], "black is -1, white is 1"),
        ([-0.05, 0.05], [121, 134], "black is -1, white is 1"),
        ([-2.0, -1.0, 2.0], [0, 64, 255], "black is -2, white is 2"),
        ([0.0, 0.5, 2.5], [0, 51, 255], "black is 0, white is 2.5"),
        (np.array([0, 1000, 4000], "uint16"), [0, 64, 255], "black is 0, white is 4000"),
        ([-1.5e308, 1.5e308], [0, 255], "black is -1.5e+308, white is 1.5e+308"),
        ([-7.0, -7.0], [0, 0], "black is -7, white is 0"),
    ],
)
def test_any_other_range_than_the_usual_two_is_told_in_the_caption(row, levels, remark, capsys):
    image = skelly.Image(np.array([row]), caption="cat")
    assert pixels_of(image).tolist() == [levels]
    assert image.caption == (f"cat [{remark}]" if remark else "cat")
    assert ("skelly.Image" in capsys.readouterr().err) == bool(remark)


def test_what_is_not_finite_is_magenta():
    image = skelly.Image([[np.nan, 1.0, -np.inf]])
    assert pixels_of(image).tolist() == [[[255, 0, 255], [255, 255, 255], [255, 0, 255]]]
    assert "magenta" in image.caption
    assert pixels_of(skelly.Image(np.full((3, 1, 2), np.nan))).tolist() == [[[255, 0, 255]] * 2]


@settings(max_examples=60)
@given(arrays("float32", (1, 8)) | arrays("float64", (1, 8)) | arrays("int64", (1, 8)))
def test_a_higher_number_is_never_darker(row):
    with np.errstate(all="raise", under="ignore"):
        levels = np.atleast_3d(pixels_of(skelly.Image(row)))[0, :, 0].astype(int)
    is_finite = np.isfinite(row[0])
    assert (np.diff(levels[is_finite][row[0][is_finite].argsort()]) >= 0).all()


def test_where_both_ends_could_be_channels_a_tensor_has_them_first_and_an_array_last():
    both = np.arange(60, dtype="uint8").reshape(3, 5, 4)
    assert np.array_equal(pixels_of(skelly.Image(both)), both)
    assert np.array_equal(pixels_of(skelly.Image(torch.tensor(both))), both.transpose(1, 2, 0))


def test_a_batch_is_a_grid_of_eight_columns():
    batch = torch.arange(1, 11, dtype=torch.uint8).reshape(10, 1, 1, 1).expand(10, 1, 2, 5)
    grid = pixels_of(skelly.Image(batch))
    assert grid[::2, ::5].tolist() == [[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 0, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "YCbCr", "I", "F"])
def test_a_pil_image_of_any_mode_looks_the_same(mode):
    picture = PIL.Image.fromarray(RGB).convert(mode)
    found = PIL.Image.open(io.BytesIO(skelly.Image(picture).encoded().content))
    assert (
        np.abs(np.asarray(found.convert("RGB"), int) - np.asarray(picture.convert("RGB"))).max()
        <= 1
    )


def test_it_is_taken_when_it_is_made(stored):
    from matplotlib.figure import Figure

    array, picture, figure = RGB[..., 0].copy(), PIL.Image.fromarray(RGB), Figure((1, 1))
    tensor, frames = torch.tensor(RGB), FRAMES.copy()
    figure.set_facecolor("red")
    picture.save("a.png")
    made = [skelly.Image(x) for x in (array, picture, tensor, "a.png", figure.add_subplot())]
    video = skelly.Video(frames)
    array[:], tensor[:], frames[:] = 0, 0, 0
    picture.paste(0, (0, 0, 7, 6))
    figure.set_facecolor("blue")
    Path("a.png").unlink()
    *images, drawn = map(pixels_of, made)
    assert [x.tolist() for x in images] == [RGB[..., 0].tolist(), *[RGB.tolist()] * 3]
    assert drawn[0, 0].tolist() == [255, 0, 0, 255]
    assert np.array_equal(frames_of(stored(video))[0], FRAMES)


def test_a_file_is_kept_as_it_is_under_its_true_type(stored):
    PIL.Image.fromarray(RGB).save("really.png", "JPEG")
    item = stored(skelly.Image("really.png", caption=torch.tensor(7)))
    assert item["content"] == Path("really.png").read_bytes() and item["file"].endswith(".jpg")
    assert (item["width"], item["height"], item["caption"]) == (7, 6, "7")
    PIL.Image.fromarray(RGB).save("scan.tiff")
    assert np.array_equal(pixels_of(skelly.Image(Path("scan.tiff"))), RGB)


@pytest.mark.parametrize("make", [skelly.Image, skelly.Video, skelly.Audio])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("missing.png", "io"),
        ("folder", "bad_file"),
        ("page.png", "bad_file"),
        ("empty.png", "bad_file"),
        ("cut.png", "bad_file"),
        ("unclosed.mp4", "bad_file"),
        ("large.png", "too_large"),
    ],
)
def test_a_bad_file_is_named(make, name, kind):
    Path("folder").mkdir()
    Path("page.png").write_text("<svg></svg>")
    Path("empty.png").touch()
    Path("cut.png").write_bytes(skelly.Image(RGB).encoded().content[:90])
    Path("unclosed.mp4").write_bytes(b"\0\0\0\x18ftypisom" + bytes(40))
    with open("large.png", "wb") as file:
        file.truncate(value.MAX_FILE_BYTES + 1)
    with pytest.raises(skelly.SkellyError, match=name) as refusal:
        make(name)
    assert refusal.value.kind == kind


@pytest.mark.parametrize(
    ("make", "data", "named"),
    [
        *[(skelly.Image, np.zeros(s), str(s)) for s in [(9,), (5, 6, 7), (0, 4), (6, 7, 2), ()]],
        *[(skelly.Video, np.zeros(s), str(s)) for s in [(6, 7), (6, 7, 3), (2, 5, 6, 7), (0,)]],
        (skelly.Image, None, "None"),
        (skelly.Image, [PIL.Image.new("L", (5, 5))] * 3, "a list of skelly.Image"),
        (skelly.Image, b"PNG", "PNG"),
        (skelly.Image, [[1j]], "1j"),
        (skelly.Image, [[1, 2], [3]], "[[1, 2], [3]]"),
        (skelly.Image, torch.zeros(5, 5, device="meta"), "meta"),
        (skelly.Video, [RGB, RGB[:2]], "one size"),
        (skelly.Video, np.zeros((1, 2, 20_000), "uint8"), "20,000"),
        (lambda fps: skelly.Video(FRAMES, fps), 0, "fps"),
        (lambda fps: skelly.Video(FRAMES, fps), "a caption", "a caption"),
        (lambda caption: skelly.Image(RGB, caption), ["a", "b"], "['a', 'b']"),
    ],
)
def test_bad_data_is_named(make, data, named):
    with pytest.raises(skelly.SkellyError) as refusal:
        make(data)
    assert named in str(refusal.value)


def rendered():
    """An environment may draw every frame into one buffer."""
    buffer = np.empty_like(FRAMES[0])
    for frame in FRAMES:
        buffer[:] = frame
        yield buffer


@pytest.mark.parametrize(
    "data",
    [
        list(FRAMES),
        rendered(),
        FRAMES[None] / 255,
        [PIL.Image.fromarray(frame) for frame in FRAMES],
        torch.tensor(FRAMES).permute(0, 3, 1, 2),
        list(torch.tensor(FRAMES / 255, requires_grad=True).permute(0, 3, 1, 2)),
    ],
)
def test_a_video_keeps_every_pixel_and_its_pace(stored, data):
    item = stored(skelly.Video(data, fps=30))
    frames, durations = frames_of(item)
    assert np.array_equal(frames, FRAMES) and durations == [33, 34, 33, 33, 34]
    assert (item["width"], item["height"], item["duration_s"]) == (7, 6, 5 / 30)


def test_all_frames_share_one_range_and_a_batch_is_a_grid(stored):
    fading = np.array([200.0, 1.0]).reshape(2, 1, 1).repeat(5, 2)
    assert frames_of(stored(skelly.Video(fading)))[0][:, 0, 0, 0].tolist() == [200, 1]
    batch = np.stack([FRAMES, FRAMES[::-1]])
    assert np.array_equal(frames_of(stored(skelly.Video(batch)))[0], np.concatenate(batch, 2))


def test_a_video_too_fast_for_browsers_skips_frames_and_keeps_its_speed(stored):
    frames, durations = frames_of(stored(skelly.Video(FRAMES[:4], fps=125)))
    assert np.array_equal(frames, FRAMES[:4:2]) and durations == [16, 16]


def test_a_video_file_is_kept_as_it_is(stored):
    first, *rest = map(PIL.Image.fromarray, FRAMES)
    first.save("a.gif", save_all=True, append_images=rest)
    first.save("c.png", save_all=True, append_images=rest)
    first.save("still.png")
    with pytest.raises(skelly.SkellyError, match=r"still\.png"):
        skelly.Video("still.png")
    Path("b.mov").write_bytes(b"\0\0\0\x0cftypisom\0\0\0\x08moov")
    for name, suffix in [("a.gif", ".gif"), ("b.mov", ".mp4"), ("c.png", ".png")]:
        item = stored(skelly.Video(name))
        assert item["content"] == Path(name).read_bytes() and item["file"].endswith(suffix)
