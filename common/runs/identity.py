"""What makes a run the run that it is, and how two runs differ."""

import json
import platform
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from common import config as configs

PACKAGES = ("optotype", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "pillow")
OPEN_ENDED_SCHEDULES = ("constant", "exponential")


def of_experiment(config: ConfigDict, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """Everything that is meant to affect the result."""
    settings = {f"config.{key}": value for key, value in configs.decisive_settings(config).items()}
    return json.loads(json.dumps(settings | _named(fingerprints)))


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


def extends(before: Mapping[str, Any], now: Mapping[str, Any], key: str) -> bool:
    """Whether the change to `key` only adds steps to the end of a run, and leaves all earlier ones alone."""
    # The first phase's settings are at the config's top, and a later phase has a section like them.
    phases = [
        name.removesuffix("optimizer.schedule") for name in before if name.endswith("optimizer.schedule")
    ]
    phase = key.removesuffix("epochs")
    if phase not in phases or now.get(key, 0) <= before[key]:
        return False
    later = [other for other in phases if len(other) > len(phase) and before[f"{other}epochs"]]
    return not later and (not before[key] or before[f"{phase}optimizer.schedule"] in OPEN_ENDED_SCHEDULES)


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
