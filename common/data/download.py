"""Downloads that state their size, resume and are verified."""

import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from common.errors import UserError, first_line
from common.system import cache
from common.system.progress import bar, byte_size, log

CONNECT_SECONDS = 3
READ_SECONDS = 30
RETRIES = 6  # in a row that bring nothing new
BACKOFF_SECONDS = 0.5  # doubles with each
GZIP_RATIO = 2  # a tar of pictures hardly shrinks, but annotations of 7 kB a photo do


@dataclass(frozen=True)
class Remote:
    url: str
    size: int  # in bytes; exact if there is a checksum, otherwise an estimate
    checksum: str = ""  # "sha256:HEX" or "md5:HEX"; empty if none has been published

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[-1]

    @property
    def working_size(self) -> int:
        """The disk that preparing it takes: the prepared copy, and a gzipped tar's decompressed one."""
        return self.size * (1 + GZIP_RATIO * self.name.endswith((".tar.gz", ".tgz")))

    @property
    def path(self) -> Path:
        return cache.root() / "downloads" / cache.digest(self.url, self.checksum) / self.name


def fetch(remotes: Sequence[Remote]) -> list[Path]:
    """The local copies of `remotes`, downloading those that the cache lacks."""
    missing = [remote for remote in remotes if not remote.path.exists()]
    if missing:
        transfer = sum(remote.size - _received(remote) for remote in missing)
        disk = transfer + sum(remote.working_size for remote in remotes)
        names = ", ".join(remote.name for remote in missing)
        log.info(
            "Downloading %s: %s, needing about %s of disk in %s to prepare",
            names,
            byte_size(transfer),
            byte_size(disk),
            cache.root(),
        )
        cache.require_space(disk, f"Downloading and preparing {names}")
    for remote in missing:
        import requests  # here, so that `predict` does not wait for it

        try:
            with cache.exclusive(remote.path):
                if not remote.path.exists():
                    _download(remote)
        except requests.RequestException as error:
            urls = ", ".join(remote.url for remote in missing if not remote.path.exists())
            cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
            raise UserError(
                f"Could not download {urls} ({cause}). Run again to resume, point "
                "--config.data.source=FOLDER at a local copy, or use --config.data.source=demo, "
                "which needs no network."
            ) from error
    return [remote.path for remote in remotes]


def from_hub(address: str) -> Path:
    """The Parquet files of `hf://datasets/OWNER/NAME[@REVISION][/FOLDER]`, in the hub's own cache."""
    import huggingface_hub as hub

    parts = re.fullmatch(r"hf://(?:datasets/)?([\w.-]+/[\w.-]+)(?:@([^/]+))?((?:/[^/.][^/]*)*)/?", address)
    if not parts:
        raise UserError(f"{address} is not a data set. Write hf://datasets/OWNER/NAME[@REVISION][/FOLDER].")
    name, revision, inside = parts[1], parts[2] and unquote(parts[2]), parts[3][1:]
    pattern = inside if inside.endswith(".parquet") else f"{inside}/*.parquet".lstrip("/")
    try:
        folder = hub.snapshot_download(name, repo_type="dataset", revision=revision, allow_patterns=pattern)
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        cause = first_line(error)
        raise UserError(f"Could not get {address} ({cause}). Check its name and the network.") from error
    log.info("Using hf://datasets/%s@%s", name, Path(str(folder)).name)
    return Path(str(folder), inside)


def _partial(remote: Remote) -> Path:
    return remote.path.with_name(remote.name + cache.PARTIAL_SUFFIX)


def _received(remote: Remote) -> int:
    return _partial(remote).stat().st_size if _partial(remote).exists() else 0


def _transfer(remote: Remote) -> None:
    """Asks once for all that is lacking."""
    import requests

    headers = {"Range": f"bytes={_received(remote)}-", "Accept-Encoding": "identity"}
    with requests.get(
        remote.url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, READ_SECONDS)
    ) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # it is whole already
            return
        response.raise_for_status()
        resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with (
            _partial(remote).open("ab" if resumed else "wb") as file,
            bar(
                None, remote.name, total=remote.size, initial=file.tell(), unit="B", unit_scale=True
            ) as shown,
        ):
            for chunk in response.iter_content(1 << 16):
                shown.update(file.write(chunk))


def _may_pass(error: Any, has_begun: bool) -> bool:
    from urllib3.exceptions import MaxRetryError

    if error.response is not None:
        return error.response.status_code in (408, 429, 500, 502, 503, 504)
    return has_begun or not isinstance(error.args[0], MaxRetryError)  # whoever is offline hears so at once


def _download(remote: Remote) -> None:
    import requests

    partial, furthest, failures = _partial(remote), _received(remote), 0
    while True:
        try:
            _transfer(remote)
            break
        except requests.RequestException as error:
            failures = 1 if _received(remote) > furthest else failures + 1
            furthest = max(furthest, _received(remote))
            if failures > RETRIES or not _may_pass(error, furthest > 0):
                raise
        log.info("The download of %s broke off at %s. Trying again.", remote.name, byte_size(furthest))
        time.sleep(BACKOFF_SECONDS * 2**failures)
    if remote.checksum:
        algorithm, expected = remote.checksum.split(":")
        with partial.open("rb") as content:
            actual = hashlib.file_digest(content, algorithm).hexdigest()
        if actual != expected:
            partial.unlink()
            raise UserError(
                f"{remote.url} has the wrong checksum ({algorithm} {actual}, not {expected}) and was "
                "discarded. Run again, or point --config.data.source=FOLDER at a local copy."
            )
    partial.replace(remote.path)
