import cProfile
import io
import os
import pstats
import shutil
import tarfile
import zipfile

import pytest

from common.data.files import Files
from common.errors import UserError


@pytest.fixture
def tree(tmp_path):
    for name, content in {"train/1.png": b"one", "test/1.png": b"two", "train/._1.png": b"junk"}.items():
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_bytes(content)
    return tmp_path / "tree"


@pytest.mark.parametrize("form", ["folder", "zip", "tar", "gztar"])
def test_folders_and_archives_read_alike(tree, tmp_path, form):
    source = tree if form == "folder" else shutil.make_archive(tmp_path / "packed", form, tree)
    with Files.local(source) as files:
        assert (files.read("train/1.png"), files.read("test/1.png")) == (b"one", b"two")
        assert [path.parts[-2:] for path in files.paths()] == [("test", "1.png"), ("train", "1.png")]
        assert "rain/1.png" not in files
        with pytest.raises(UserError, match="different files called"):
            files.read("1.png")


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_truncated_archive_is_named(tree, tmp_path, form):
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", form, tree)
    archive.write_bytes(archive.read_bytes()[:-40])
    with Files.local(archive) as files, pytest.raises(UserError, match=r"packed.*damaged"):
        files.read("train/1.png")


def test_an_archive_writes_nothing_wherever_its_members_point(tmp_path):
    (tmp_path / "data").mkdir()
    with tarfile.open(tmp_path / "data/a.tar.gz", "w:gz") as archive:
        for name in ("../outside.txt", str(tmp_path / "absolute.txt"), "inside.txt"):
            member = tarfile.TarInfo(name)
            member.size = 2
            archive.addfile(member, io.BytesIO(b"hi"))
    with Files.local(tmp_path / "data") as files:
        assert files.read("inside.txt") == b"hi"
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar.gz", "data"]


def test_the_signature_follows_changes_and_links_do_not_loop(tree):
    before = Files.local(tree).signature
    (tree / "train/again").symlink_to(tree)
    assert Files.local(tree).signature == before
    (tree / "train/1.png").write_bytes(b"four")
    assert Files.local(tree).signature != before


def test_link_loops_and_unreadable_folders_are_left_out(tree, monkeypatch, caplog):
    def scan(folder, scandir=os.scandir):  # permissions do not stop root
        if folder.name == "lost+found":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    before = Files.local(tree).paths()
    (tree / "lost+found").mkdir()
    for name, target in {
        "self": "self",
        "ping": "pong",
        "pong": "ping",
        "train/up": "../..",
        "gone": "x",
    }.items():
        (tree / name).symlink_to(target)
    monkeypatch.setattr(os, "scandir", scan)
    assert Files.local(tree).paths() == before and "lost+found: Permission denied" in caplog.text


def test_looking_up_members_that_share_a_name_takes_linear_work(tmp_path):
    def calls(count):
        with zipfile.ZipFile(tmp_path / f"{count}.zip", "w") as archive:
            for n in range(count):
                archive.writestr(f"item{n}/front.png", str(n))
        with Files.local(archive.filename) as files, cProfile.Profile() as profile:
            assert all(files.read(f"item{n}/front.png") == b"%d" % n for n in range(count))
        return pstats.Stats(profile).total_calls

    assert calls(400) < 5 * calls(100)
