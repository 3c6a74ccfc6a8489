"""The error that a step fails with."""

from typing import Any, Self


class Failure(Exception):
    """What is wrong, where, and what to do. Keep credentials and values out of it."""

    def __init__(self, message: str, *, file: str = "", line: int = 0, help: str = "") -> None:
        super().__init__(message)
        self.problems: list[dict[str, Any]] = [{"message": message[:16384], "file": file, "line": line, "help": help}]

    @classmethod
    def of_all(cls, failures: list[Self]) -> Self:
        """One failure with the problems of all."""
        merged = cls("\n".join(str(failure) for failure in failures))
        merged.problems = [problem for failure in failures for problem in failure.problems][:100]
        return merged
