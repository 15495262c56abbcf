"""How a command ends: status 2 and one message for a fault in the input, 1 for anything else."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mmikl.errors import InputError, SetupError


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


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
            warnings.filterwarnings("ignore", "Image size")  # mmikl has a limit of its own
            warnings.filterwarnings("ignore", module=r"(mmengine|mmcv|mmpose|mmdet)\.")
        try:
            yield
        except KeyboardInterrupt:
            sys.exit(130)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
        except (SetupError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(
                2
                if isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError | FileExistsError)
                else 1
            )
