"""Atomic writes, and CSV text that a spreadsheet will not run."""

import os
import re
from pathlib import Path
from uuid import uuid4

import pandas as pd

# Leading apostrophes are part of the pattern so that `unguard` restores every text exactly.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?")


def guard(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def unguard(value: object) -> object:
    """Undo `guard`."""
    if isinstance(value, str) and value.startswith("'") and _FORMULA.match(value):
        return value[1:]
    return value


def csv_text(frame: pd.DataFrame) -> str:
    """The frame as CSV without its index, with headers and text cells guarded."""
    safe = frame.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series([guard(value) for value in safe[name]], index=safe.index, dtype=object)
    return safe.rename(columns=guard).to_csv(index=False, lineterminator="\r\n")


def write_text(text: str, path: Path) -> None:
    """Replace `path` in one step: a reader sees the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` atomically, keeping users' text from being read as a spreadsheet formula."""
    write_text(csv_text(frame), Path(path))
