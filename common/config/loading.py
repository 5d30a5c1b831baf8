"""Reading settings from a config file and from flags."""

import json
import runpy
import traceback
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar

from common.config.fields import Text
from common.config.shared import Settings
from common.errors import UserError

S = TypeVar("S", bound=Settings)


def load(spec: str, overrides: Mapping[str, str], kind: type[S]) -> S:
    """Reads a config, applies a command line's overrides, and checks all."""
    return read(spec, kind).updated({key: Text(text) for key, text in overrides.items()}).checked()


def read(spec: str, kind: type[S]) -> S:
    """`FILE.py`, `FILE.py:VARIANT` or a run's `config.json`. Not yet checked."""
    file, separator, variant = spec.rpartition(".py:")
    path = _find(file + ".py" if separator else spec)
    if path.suffix == ".json":
        return kind.read(read_json(path), path).updated({"log.repeats": path.absolute().parent})
    settings = kind.read(_from_python(path, variant if separator else ""), path)
    return settings.updated({"name": f"{path.stem}-{variant}" if separator else path.stem})


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from error


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    package = Path(__file__).parents[1]
    bundled = [*package.glob("bundled_configs/*.py")] or [*package.parent.glob("configs/*.py")]
    if path.is_file():
        return path
    for candidate in bundled:
        if path.parent in (Path("configs"), Path()) and candidate.name == path.name:
            return candidate
    names = ", ".join(sorted(candidate.name for candidate in bundled))
    raise UserError(f"There is no config file {name}. These come with optotype, under configs/: {names}.")


def _from_python(path: Path, variant: str) -> dict[str, Any]:
    try:
        get_config = runpy.run_path(str(path)).get("get_config") if path.suffix == ".py" else None
        if get_config is None:
            raise UserError(
                f"{path} is not a config: give a Python file with get_config(), or a config.json."
            )
        if variant and not signature(get_config).parameters:
            raise UserError(f"{path} has no variants. Remove ':{variant}'.")
        config = get_config(variant) if variant else get_config()
    except UserError:
        raise
    except Exception as error:  # the file is the user's, and so is the mistake
        lines = [
            f", line {f.lineno}" for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        raise UserError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    if not hasattr(config, "to_dict"):
        raise UserError(f"get_config() in {path} returned {config!r:.40}. End it with: return config")
    return config.to_dict()
