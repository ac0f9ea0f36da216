"""Cells as text: when two spellings are one word, and which words mean that there is no value."""

import re
import unicodedata
from decimal import Decimal

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"})
NO_NUMBER = MISSING | {"none", "-", "."}
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_EXPONENT = re.compile(r"-?\d(\.\d+)?e\+\d\d")


def fold(text: str) -> str:
    """Without what typing and spreadsheets vary: letter case, spacing, Unicode form, and 12.0 or 1.2E+01."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    text = f"{Decimal(text):f}" if _EXPONENT.fullmatch(text) else text
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text.strip().replace(",", ".")) is not None
