"""The `cdc-assets` command. A command imports what it needs only when it runs."""

import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from cdc_assets.model.errors import CdcError, ConfigError
from cdc_assets.model.secrets import redact


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exits with 0 when done, 1 when the work failed, and 2 on wrong usage or configuration."""
    try:
        _run(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)


def _run(arguments: Sequence[str] | None) -> None:
    from cdc_assets.cli.app import app
    from cdc_assets.cli.terminal import note, problem_text, text

    try:
        app(args=arguments, prog_name="cdc-assets")
    except CdcError as error:
        note(problem_text(error.problem))
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    except Exception:
        note(text(redact(traceback.format_exc().rstrip()), lines=True))
        sys.exit(1)
