"""Settings. A config file edits them as a `ConfigDict`; everything after it sees typed, checked values."""

from common.config.fields import flatten
from common.config.loading import load
from common.config.shared import optimizer_config

__all__ = ["flatten", "load", "optimizer_config"]
