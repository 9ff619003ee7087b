"""The `%%labq` cell magic."""

from __future__ import annotations

from typing import Any

from .._client import Client
from .._errors import LabqError
from .._job import Job
from .._progress import say
from .flags import parse_flags

DEFAULT_INTERPRETER = ["python3", "-c"]


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext labq`, and by `import labq` within IPython."""

    def labq(line: str, cell: str) -> Job:
        """Runs the cell on a worker, prints its log, and returns the job.

            %%labq --gpus 1 --min-vram 16GB --output 'out/**'

        The options are those of `labq run`. The cell runs under `python3 -c`, or under the words after `--`.
        If the notebook has a `labq.Client` named `client`, the magic uses that client.
        """
        from IPython.core.error import UsageError

        client = shell.user_ns.get("client")
        try:
            return run_cell(client if isinstance(client, Client) else Client(), line, cell)
        except LabqError as error:
            # This stops "Run all", without adding labq's traceback below the job's own.
            raise UsageError(str(error)) from None

    shell.register_magic_function(labq, magic_kind="cell")


def run_cell(client: Client, line: str, cell: str) -> Job:
    options, interpreter = parse_flags(line)
    job = client.submit([*(interpreter or DEFAULT_INTERPRETER), cell], **options)
    try:
        say(f"job {job.id} submitted")
        job.follow()
    except KeyboardInterrupt:
        say(f"cancelling job {job.id}")
        job.cancel()
        raise
    if job.state != "succeeded":
        raise LabqError(job._tracked.describe())
    return job
