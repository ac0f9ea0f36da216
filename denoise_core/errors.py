"""The error for bad input, and help with typos."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause and is fit to print."""


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence to append to a message, or "" when no option is close to `word`."""
    by_lower = {option.lower(): option for option in options}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""
