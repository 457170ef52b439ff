"""Doubts that a plan raises while it runs, so that finding one costs no job of its own."""

from typing import Literal

from cdc_assets.model.errors import InDoubtError
from cdc_assets.spark.failures import full_text

Doubt = Literal["left_out_value", "missing_row", "no_before_image"]

_MESSAGES: dict[Doubt, str] = {
    "left_out_value": "An update left out an unchanged value, and no earlier copy of it is held.",
    "missing_row": "The source removed a row that the replica does not hold.",
    "no_before_image": "A change to a table without a key did not give the whole of the old row.",
}
_MARKER = "cdc-assets doubts "


def raise_doubt(doubt: Doubt) -> str:
    """SQL that fails the job."""
    return f"raise_error('{_MARKER}{doubt}')"


def doubt_in(error: Exception) -> InDoubtError | None:
    if isinstance(error, InDoubtError):
        return error
    text = full_text(error)
    for doubt, message in _MESSAGES.items():
        # Some of Spark's errors quote the plan, which must not read as the doubt itself.
        if f"[USER_RAISED_EXCEPTION] {_MARKER}{doubt}" in text:
            return InDoubtError(doubt, message)
    return None
