"""Run jobs on a labq cluster.

import labq

job = labq.Client().submit("python train.py", gpus=1, code=".", outputs=["out/**"])
job.download("results")
"""

from ._client import Client
from ._data.tree import Dataset
from ._errors import CallError, LabqError, RequestError, WaitTimeoutError
from ._functions.executor import Executor
from ._functions.future import Future
from ._job import Job
from ._job_set import JobSet
from ._notebook.magic import load_ipython_extension as load_ipython_extension
from ._progress import current_shell as _current_shell
from ._version import __version__

__all__ = [
    "CallError",
    "Client",
    "Dataset",
    "Executor",
    "Future",
    "Job",
    "JobSet",
    "LabqError",
    "RequestError",
    "WaitTimeoutError",
    "__version__",
]

if _current_shell() is not None:
    load_ipython_extension(_current_shell())
