import hashlib
import logging
import random
import socket

import pytest

from common.data import download
from common.data.download import Remote, fetch
from common.errors import UserError

CONTENT = random.Random(0).randbytes(300_000)
pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def remote(server, monkeypatch):
    monkeypatch.setattr(download, "BACKOFF_SECONDS", 0)
    server.files["a.zip"] = CONTENT
    return Remote(f"{server.url}/a.zip", len(CONTENT), f"sha256:{hashlib.sha256(CONTENT).hexdigest()}")


def test_states_the_size_and_downloads_once(server, remote, caplog):
    caplog.set_level(logging.INFO, "optotype")
    assert fetch([remote])[0].read_bytes() == CONTENT
    assert "300kB" in caplog.text and "600kB of disk" in caplog.text
    fetch([remote])
    assert server.requests == [("a.zip", 0)]


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_is_finished(server, remote, ranges):
    server.cut_after, server.ranges = 200_000, ranges
    with pytest.raises(UserError, match="Run again to resume"):
        fetch([remote])
    assert not remote.path.exists()
    server.cut_after = None
    assert fetch([remote])[0].read_bytes() == CONTENT
    assert (server.requests[1][1] > 100_000) == ranges


def test_resets_and_busy_answers_are_retried_as_long_as_bytes_keep_coming(server, remote):
    server.faults = [0, 503, 429, *[0, 0, 0, 70_000] * 4]
    assert fetch([remote])[0].read_bytes() == CONTENT
    assert not server.faults and server.requests[-1][1] > 200_000


@pytest.mark.parametrize(("status", "requests"), [(404, 1), (503, 1 + download.RETRIES)])
def test_a_lasting_fault_ends_the_attempts(server, remote, status, requests):
    server.faults = [status] * 20
    with pytest.raises(UserError, match=f"HTTP {status}"):
        fetch([remote])
    assert len(server.requests) == requests


def test_the_announced_disk_includes_a_decompressed_tar(server, caplog):
    caplog.set_level(logging.INFO, "optotype")
    server.files["a.tar.gz"] = CONTENT
    fetch([Remote(f"{server.url}/a.tar.gz", len(CONTENT))])
    assert "1.20MB of disk" in caplog.text


def test_a_download_killed_while_being_verified_is_not_repeated(server, remote):
    fetch([remote])
    remote.path.rename(f"{remote.path}.partial")
    assert fetch([remote])[0].read_bytes() == CONTENT
    assert server.requests[1] == ("a.zip", len(CONTENT))


def test_a_wrong_file_is_discarded(server, remote):
    server.files["a.zip"] = CONTENT[::-1]
    with pytest.raises(UserError, match="wrong checksum"):
        fetch([remote])
    server.files["a.zip"] = CONTENT
    assert fetch([remote])[0].read_bytes() == CONTENT


def test_without_a_server_the_message_names_the_files_and_the_ways_out():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(UserError, match=r"a\.zip.*b\.zip.*source=FOLDER.*source=demo"):
            fetch([Remote(f"{url}/a.zip", 1), Remote(f"{url}/b.zip", 1)])


def test_too_little_disk_is_found_before_downloading(server):
    with pytest.raises(UserError, match="XDG_CACHE_HOME"):
        fetch([Remote(f"{server.url}/a.zip", 10**18)])
    assert not server.requests
