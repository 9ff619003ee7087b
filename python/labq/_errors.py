from __future__ import annotations


class LabqError(Exception):
    """Something that labq could not do, in words meant for the person who asked."""


class RequestError(LabqError):
    """A request that was refused, with the server's message and `code`. `status` is 0 if no answer came."""

    def __init__(self, message: str, code: str = "", status: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class TransientError(RequestError):
    """The same request may succeed later."""

    retry_after_seconds = 0.0


class CallError(LabqError):
    """A function's call that gave neither a result nor an exception of its own. The message ends with its log."""

    def __init__(self, message: str, job_id: int = 0, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.job_id = job_id
        self.exit_code = exit_code


class WaitTimeoutError(LabqError, TimeoutError):
    """The wait ran out. The job is not affected."""
