"""Which columns hold numbers, and what those are."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from denoise_core.datasets.tables.files import Table, first_row
from denoise_core.datasets.tables.words import NO_NUMBER, NUMBER

_COMMA = r"^[-+]?\d*,\d+(e[-+]?\d+)?$"
_POINT = r"\.\d"
_GROUPED = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
"""1,234 and 1.234 may each be a fraction or a thousand."""
_DRESSED = r"^[-+($€£ ]*\d+([.,' ]\d{3})*([.,]\d+)?[-)%€ ]*$"
"""A number that only a person could read for sure, such as 1,200.25, (3) or 12%."""
_LARGEST = float(np.finfo(np.float32).max)


class NumberReader:
    """Reads a table's columns in turn. They must agree on one decimal mark."""

    def __init__(self, table: Table, decimal: str | None) -> None:
        self._table, self._decimal = table, decimal
        self._numeric: list[int] = []
        self._comma: tuple[int, int] | None = None
        self._comma_is_decimal = decimal == ","

    def column(self, index: int, required: bool = False) -> np.ndarray | None:
        """Float32 values with NaN for empty cells, or None for a column of text."""
        values = _plain(self._table.columns[index])
        if values is None and (values := self._spelt(index, required)) is None:
            return None
        self._numeric.append(index)
        array = values.to_numpy(zero_copy_only=False)
        if len(huge := np.flatnonzero(np.abs(array) > _LARGEST)):
            raise self._fault(index, int(huge[0]), "which is infinite, or too large for float32.")
        return array.astype(np.float32)

    def check_decimal_mark(self) -> None:
        """Call after the last column."""
        if self._comma and self._decimal == ".":
            raise self._fault(*self._comma, "but `decimal` is a point. Remove thousands separators.")
        if self._comma and not self._comma_is_decimal:
            raise self._fault(
                *self._comma,
                'which may be a fraction or a thousand. Set `decimal: ","`, or remove the separators.',
            )
        if self._comma_is_decimal and (point := self._first(_POINT)):
            raise self._fault(*point, "in a table with decimal commas. Use one decimal mark alone.")
        # Semicolons come from the locales that write a thousand as 1.000.
        doubtful = self._table.separator == ";" and not self._decimal
        if doubtful and not self._first(_POINT, unless=_GROUPED) and (point := self._first(_POINT)):
            raise self._fault(
                *point, 'which may be a fraction or a thousand. Set `decimal: "."`, or remove the separators.'
            )

    def _first(self, pattern: str, unless: str = "") -> tuple[int, int] | None:
        """The column and row of a number that is written so."""
        for index in self._numeric:
            if _is_text(column := self._table.columns[index]):
                matches = pc.match_substring_regex(column, pattern)
                if unless:
                    matches = pc.and_not(matches, pc.match_substring_regex(column, unless))
                if (row := first_row(matches)) is not None:
                    return index, row
        return None

    def _spelt(self, index: int, required: bool) -> pa.Array | None:
        """Numbers with spaces around them, decimal commas, words for "missing", or true and false."""
        table = self._table
        if not _is_text(table.columns[index]) and not required:
            return None
        text = table.text(index)
        if not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        text = pc.ascii_lower(text)
        text = pc.if_else(pc.is_in(text, pa.array(list(NO_NUMBER))), None, text)
        if pc.all(pc.is_in(text, pa.array(["true", "false", None]))).as_py():
            return pc.equal(text, "true").cast(pa.float64())
        pointed = pc.replace_substring(text, ",", ".")
        if (values := _plain(pointed)) is None:
            good = pc.match_substring_regex(pointed, f"^{NUMBER}$")
            share = pc.mean(pc.or_(good, pc.match_substring_regex(text, _DRESSED))).as_py()
            if share < 0.5 and not required:
                return None
            raise self._fault(
                index,
                first_row(pc.invert(good)) or 0,
                "which is not a plain number. Correct or empty the cell, or list the column under `ignore`.",
            )
        if not (self._comma and self._comma_is_decimal):
            comma = pc.match_substring_regex(text, _COMMA)
            if self._comma is None and (row := first_row(comma)) is not None:
                self._comma = index, row
            clear = pc.and_not(comma, pc.match_substring_regex(text, _GROUPED))
            self._comma_is_decimal |= bool(pc.any(clear).as_py())
        return values

    def _fault(self, index: int, row: int, problem: str) -> Exception:
        cell = str(self._table.columns[index][row].as_py())[:60]
        return self._table.fault(f"column '{self._table.names[index]}' holds {cell!r}, {problem}", row)


def _is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def _plain(column: pa.Array) -> pa.Array | None:
    try:
        column[:50].cast(pa.float64(), safe=False)  # Arrow is slow to fail on a whole column of text.
        return column.cast(pa.float64(), safe=False)
    except pa.ArrowException:
        return None
