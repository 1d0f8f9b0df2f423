"""Takes the library's log."""

import logging
import os
import sys
import warnings

from ._errors import FallbackWarning, reword

_LOGGER = logging.getLogger("anygpu")
is_enabled_for = _LOGGER.isEnabledFor
# Its answers, until any level changes. To call it would add a fifth to each small operation.
answers: dict[int, bool] = getattr(_LOGGER, "_cache", {})


def log(level: int, text: str) -> None:
    _LOGGER.log(level, "%s", text, stacklevel=_depth_of_user())


def warn_of_fallback(text: str) -> None:
    # With no handler, `logging` would print it a second time.
    if _LOGGER.hasHandlers():
        log(logging.WARNING, text)
    warnings.warn(reword(text), FallbackWarning, stacklevel=_depth_of_user())


def _depth_of_user() -> int:
    """The `stacklevel` of the first frame outside this package, for this function's caller."""
    package = os.path.dirname(__file__) + os.sep
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    return depth
