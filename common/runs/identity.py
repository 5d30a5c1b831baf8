"""What makes a run the run that it is, and how two runs differ."""

import json
import platform
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

from common.config import flatten
from common.config.shared import Settings

PACKAGES = ("optotype", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "pillow")
OPEN_ENDED_SCHEDULES = ("constant", "exponential")


def of_experiment(settings: Settings, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """Everything that is meant to affect the result."""
    return json.loads(json.dumps(dict(flatten(settings.decisive(), "config.")) | _named(fingerprints)))


def environment() -> dict[str, Any]:
    """What may affect the result by rounding, or by changes to the code."""
    versions = {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
    return {
        "packages": {"python": platform.python_version(), **versions},
        "commit": _commit(),
        "devices": [device.device_kind for device in jax.devices()],
    }


def of_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    kinds = manifest["devices"]
    devices = ", ".join(f"{kinds.count(kind)} x {kind}" for kind in dict.fromkeys(kinds))
    about = {"the commit": manifest["commit"], "the hardware": devices}
    return manifest["packages"] | about | _named(manifest["fingerprints"])


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, str]:
    """A clause for each key whose value has changed."""
    return {
        key: f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key) != now.get(key)
    }


def extends(before: Mapping[str, Any], now: Mapping[str, Any], key: str, phases: Sequence[str]) -> bool:
    """Whether the change to `key` only adds steps to the end of a run, and leaves all earlier ones alone."""
    lengths = [f"config.{phase}epochs" for phase in phases]
    if key not in lengths or now[key] <= before[key]:
        return False
    is_last = not any(before[later] for later in lengths[lengths.index(key) + 1 :])
    schedule = before[key.removesuffix("epochs") + "optimizer.schedule"]
    return is_last and (not before[key] or schedule in OPEN_ENDED_SCHEDULES)


def _named(fingerprints: Mapping[str, str]) -> dict[str, str]:
    return {f"the fingerprint of the {name}": value for name, value in fingerprints.items()}


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:  # a checkout copied to a machine without git
        return None
