"""How a command ends: status 2 and one message for a fault in the input, 3 at a gate, 1 for anything else."""

import io
import logging
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mmikl.errors import InputError, SetupError

GATE_FAILED = 3
_SECONDS_FOR_THE_FIRST = 15


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _report(error: Exception) -> None:
    """Most faults stop every process alike. The first one tells, and on its exit the launcher ends the others.

    One that is still there after that has a fault of its own.
    """
    if is_first_process():
        print(f"Error: {error}", file=sys.stderr)
    else:
        time.sleep(_SECONDS_FOR_THE_FIRST)
        print(f"Error in process {os.environ['RANK']}: {error}", file=sys.stderr)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Also silences the hosts' notices about libraries that have moved on, which a user cannot act on."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale lacks must not stop a table
    logging.raiseExceptions = False  # on a full disk, each line of the log would print a traceback
    with warnings.catch_warnings():
        if not sys.warnoptions:
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.filterwarnings("ignore", "pkg_resources is deprecated")
            warnings.filterwarnings("ignore", "Image size")  # mmikl has a limit of its own
            warnings.filterwarnings("ignore", module=r"(mmengine|mmcv|mmpose|mmdet)\.")
        try:
            yield
        except KeyboardInterrupt:
            sys.exit(130)
        except InputError as error:
            _report(error)
            sys.exit(2)
        except (SetupError, OSError) as error:
            _report(error)
            sys.exit(
                2
                if isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError | FileExistsError)
                else 1
            )
