"""Starting a run: finding its folder, claiming it, and recording what it is."""

import glob
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from common.config.loading import S
from common.config.shared import Settings
from common.data.files import RUN_LOCK, is_hidden
from common.errors import UserError
from common.runs import identity
from common.runs.folder import CHECKPOINT_FOLDER, MODEL_FILE, MODEL_FOLDER, RESULTS_FILE, Folder
from common.runs.manifest import CARD_FILE, CONFIG_FILE, FORMAT_VERSION, MANIFEST_FILE, RUN_FORMAT
from common.system import cache, devices
from common.system.progress import log

DEFAULT_PARENT = Path("runs")


@contextmanager
def start(settings: S, workdir: Path | None, fingerprints: Mapping[str, str]) -> Iterator[Folder[S]]:
    """Creates or resumes a run. `fingerprints` has "data", and whatever else was read from outside."""
    experiment = identity.of_experiment(settings, fingerprints)
    _check_hosts_agree(experiment)
    folder = (workdir or _default_folder(settings, experiment)).absolute()
    manifest = {"format": RUN_FORMAT, "format_version": FORMAT_VERSION, **identity.environment()}
    run = Folder(folder, settings.with_absolute_paths(), manifest | {"fingerprints": dict(fingerprints)})
    with ExitStack() as stack:
        if devices.is_lead():
            check_workdir(folder)
            stack.enter_context(_claim(folder))
            _record(run, experiment)
        devices.wait_for_all_hosts("run folder")
        if not (folder / MANIFEST_FILE).exists():
            raise UserError(
                f"This host cannot see {folder}. Give a --workdir on a file system that all hosts share."
            )
        log.info("Run folder: %s", folder)
        yield replace(run, manifest=run.read_json(MANIFEST_FILE))
        devices.wait_for_all_hosts("finished")


def check_workdir(folder: Path) -> None:
    """Refuses a folder that holds something other than a run."""
    if folder.is_file() or (folder.is_dir() and not all(is_hidden(path.name) for path in folder.iterdir())):
        manifest = folder / MANIFEST_FILE
        if not (manifest.is_file() and f'"format": "{RUN_FORMAT}"'.encode() in manifest.read_bytes()):
            raise UserError(f"{folder} holds something other than a run. Give a new or empty --workdir.")


def _default_folder(settings: Settings, experiment: Mapping[str, Any]) -> Path:
    """The hash changes when a release adds a setting, so the folders that exist are asked first."""
    for folder in sorted(DEFAULT_PARENT.glob(f"{glob.escape(settings.name)}-{'[0-9a-f]' * 8}")):
        with suppress(UserError):
            if _experiment(Folder.open(folder, type(settings))) == experiment:
                return folder
    return DEFAULT_PARENT / f"{settings.name}-{cache.digest(experiment)[:8]}"


def _experiment(run: Folder[Any]) -> dict[str, Any]:
    return identity.of_experiment(run.settings, run.manifest.get("fingerprints", {}))


@contextmanager
def _claim(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / RUN_LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is training in {folder}. Stop it, or give another --workdir."
        ) from None
    with lock:
        cache.remove_leftovers(folder)
        cache.remove_leftovers(folder / MODEL_FOLDER)
        yield


def _record(run: Folder[Any], experiment: Mapping[str, Any]) -> None:
    """Writes the config and the manifest, unless the folder holds the training of another experiment."""
    kind, progress = (
        type(run.settings),
        (MODEL_FILE, f"{MODEL_FOLDER}/{MODEL_FILE}", f"{CHECKPOINT_FOLDER}/*"),
    )
    if any(path for pattern in progress for path in run.path.glob(pattern)):
        stored = Folder.open(run.path, kind)
        if _is_extended(stored, experiment):
            (run.path / RESULTS_FILE).unlink(missing_ok=True)  # its presence says that a run is finished
            if stored.model is not stored:  # the card's scores are those of the earlier weights
                (stored.model.path / CARD_FILE).unlink(missing_ok=True)
        _compare(stored, run)
        run = replace(run, manifest=_continued(stored, run.manifest))
    elif run.settings.log.repeats:
        with suppress(UserError):  # a config.json may lie alone
            if (first := Folder.open(run.settings.log.repeats, kind)).is_run:
                _compare(first, run)
    run.write_json(MANIFEST_FILE, run.manifest)
    run.write_json(CONFIG_FILE, run.settings.to_dict())
    if run.model is not run:
        run.model.write_json(MANIFEST_FILE, run.model.manifest)
        run.model.write_json(CONFIG_FILE, run.settings.without_local_paths().to_dict())


def _is_extended(stored: Folder[Any], experiment: Mapping[str, Any]) -> bool:
    """Refuses any other change."""
    before, phases = _experiment(stored), stored.settings.PHASES
    changes = identity.differences(before, experiment)
    if refused := [key for key in changes if not identity.extends(before, experiment, key, phases)]:
        hint = " Only a last phase with a constant or exponential schedule can be made longer."
        raise UserError(
            f"{stored.path} holds a different run: {'; '.join(map(changes.__getitem__, refused))}. "
            f"Undo the change to resume it, or give another --workdir.{hint * refused[0].endswith('epochs')}"
        )
    if changes:
        log.info("Extending the run: %s", "; ".join(changes.values()))
    return bool(changes)


def _compare(earlier: Folder[Any], run: Folder[Any]) -> None:
    changes = identity.differences(*(identity.of_manifest(each.manifest) for each in (earlier, run)))
    if changes:
        log.warning("Since %s began: %s. The numbers may differ.", earlier.path, "; ".join(changes.values()))


def _check_hosts_agree(experiment: Mapping[str, Any]) -> None:
    first, *others = devices.gather_lists([experiment])
    if changes := [clause for other in others for clause in identity.differences(first, other).values()]:
        raise UserError(
            f"The processes were given different runs: from the first to another, {changes[0]}. "
            "Give each the same config and data, or start each run as a job of its own."
        )


def _continued(stored: Folder[Any], now: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first manifest stands. A run that goes on with other code or devices adds them to it."""
    changes = {
        k: value for k, value in now.items() if value != stored.manifest.get(k) and k != "format_version"
    }
    earlier = stored.manifest.get("resumed_with", [])
    if (stored.path / RESULTS_FILE).exists() or changes in ({}, *earlier):
        return stored.manifest
    return {**stored.manifest, "resumed_with": [*earlier, changes]}
