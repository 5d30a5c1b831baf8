import numpy as np
import pytest
from PIL import Image

from common.errors import UserError
from svhn.serving import video
from tests.svhn.video import write_video

FADE = [Image.new("RGB", (64, 48), (20 * n,) * 3) for n in range(12)]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "mpeg4"), ("a.avi", "mpeg4"), ("a.avi", "libx264")]
)
def test_each_frame_comes_with_its_time(tmp_path, name, codec):
    path = write_video(tmp_path / name, FADE, codec=codec)
    for every, chosen in {0: range(12), 0.25: [0, 3, 5, 8, 10], 9: [0]}.items():
        times, pictures = zip(*video.frames(path, every), strict=True)
        assert times == tuple(n / 10 for n in chosen)
        assert [round(np.mean(picture) / 20) for picture in pictures] == list(chosen)


def test_a_phones_upright_video_is_turned(tmp_path):
    """Phones store it on its side, with a note to turn it a quarter clockwise."""
    stored = Image.new("RGB", (64, 48))
    stored.paste("white", (0, 0, 16, 16))
    ((_, picture),) = video.frames(write_video(tmp_path / "a.mov", [stored], rotation=-90), 1)
    assert picture.convert("L").point(lambda level: level > 128).getbbox() == (32, 0, 48, 16)


@pytest.mark.parametrize("content", [None, b"", b"words", b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_no_video_is_refused_by_name(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.mp4", FADE)
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UserError, match=r"a.mp4 cannot be read as a video"):
        list(video.frames(tmp_path / "a.mp4", 1))
