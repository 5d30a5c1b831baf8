"""Downloads that state their size, resume and are verified."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from common.errors import UserError
from common.system import cache
from common.system.progress import bar, byte_size, log

CONNECT_SECONDS = 3
READ_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    url: str
    size: int  # in bytes; exact if there is a checksum, otherwise an estimate
    checksum: str = ""  # "sha256:HEX" or "md5:HEX"; empty if none has been published

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[-1]

    @property
    def path(self) -> Path:
        return cache.root() / "downloads" / cache.digest(self.url, self.checksum) / self.name


def fetch(remotes: Sequence[Remote]) -> list[Path]:
    """The local copies of `remotes`, downloading those that the cache lacks."""
    missing = [remote for remote in remotes if not remote.path.exists()]
    if missing:
        transfer = sum(remote.size - _received(remote) for remote in missing)
        disk = transfer + sum(remote.size for remote in remotes)  # the prepared data set is a second copy
        names = ", ".join(remote.name for remote in missing)
        log.info(
            "Downloading %s: %s, needing about %s of disk in %s once prepared",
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


def _partial(remote: Remote) -> Path:
    return remote.path.with_name(remote.name + cache.PARTIAL_SUFFIX)


def _received(remote: Remote) -> int:
    return _partial(remote).stat().st_size if _partial(remote).exists() else 0


def _download(remote: Remote) -> None:
    import requests

    partial = _partial(remote)
    headers = {"Range": f"bytes={_received(remote)}-", "Accept-Encoding": "identity"}
    with requests.get(
        remote.url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, READ_SECONDS)
    ) as response:
        already_whole = response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        if not already_whole:
            response.raise_for_status()
            resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
            with (
                partial.open("ab" if resumed else "wb") as file,
                bar(
                    None, remote.name, total=remote.size, initial=file.tell(), unit="B", unit_scale=True
                ) as progress,
            ):
                for chunk in response.iter_content(1 << 16):
                    progress.update(file.write(chunk))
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
