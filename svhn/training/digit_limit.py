"""How many digits a model reads. Unless it is set, that follows the training numbers."""

from itertools import chain
from pathlib import Path

import numpy as np

from common.runs import manifest
from common.system import devices
from common.system.progress import log
from svhn.config import USUAL_DIGITS, Settings
from svhn.data.photos import Photos

# In SVHN's format the rarest lengths are ignored, as the report ignores its one number of six digits.
SHARE_COVERED_IN_FORMAT_1 = 0.999


def settle(
    settings: Settings, train: Photos, is_own: bool, workdir: Path | None, least: int = USUAL_DIGITS
) -> Settings:
    """The settings with `max_digits` set. Left to the data, it is no lower than `least`."""
    lengths, limit = (
        np.array([len(number) for number in chain(*train.numbers())]),
        settings.max_digits or least,
    )
    needed = int(np.quantile(lengths, 1 if is_own else SHARE_COVERED_IN_FORMAT_1, method="higher"))
    if needed > limit and settings.data.source != "demo":  # whose long numbers are there to be flagged
        if not (settings.max_digits or _began_with_a_fixed_limit(workdir)):
            log.info("The longest training numbers have %d digits, so that is config.max_digits", needed)
            return settings.with_room_for(needed)
        log.warning(
            "%d of the %d training numbers have more than config.max_digits, %d, and can never be read.",
            (lengths > limit).sum(),
            len(lengths),
            limit,
        )
    return settings.updated({"max_digits": limit})


def _began_with_a_fixed_limit(workdir: Path | None) -> bool:
    """As runs of format 1 did. Only the first host looks: NFS would remember that the folder was absent."""
    is_old = False
    if workdir and devices.is_lead() and (workdir / manifest.MANIFEST_FILE).exists():
        is_old = manifest.read(workdir, Settings)[1]["format_version"] == 1
    return bool(devices.from_lead(np.array(is_old)))
