"""Where a table starts, below any title, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Iterable

from denoise_core.datasets.tables.files import Start
from denoise_core.datasets.tables.words import NO_NUMBER, fold, is_number

ID_NAMES = ("id", "node_id", "node id", "nodeid", "node")
LABEL_NAMES = ("label", "class", "y")
END_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"))

Rows = list[list[str]]


def start_of_nodes(rows: Rows, header: bool | None, given: Iterable[int | str | None]) -> Start:
    """The header holds a name that the user gave or a usual one, or else words above the numbers."""
    full = _full_rows(rows)
    if header is False:
        return full[0], False
    later = [rows[index] for index in full[len(full) // 2 :]]
    numeric = [
        place
        for place in range(min(map(len, later)))
        if 2 * sum(is_number(cells[place]) for cells in later) > len(later)
    ]

    def is_data(cells: list[str]) -> bool:
        words = sum(not is_number(cells[place]) and fold(cells[place]) not in NO_NUMBER for place in numeric)
        return bool(numeric) and 2 * words < len(numeric)

    full = [index for index in full if len(rows[index]) > max(numeric, default=0)]
    data = next((index for index in full if is_data(rows[index])), full[0])
    names = _words(given)
    # The first row of numbers may be the header, as in `id,0,1,2,label`.
    for words, among in ((names, full), ({*ID_NAMES, *LABEL_NAMES}, full[: full.index(data) + 1])):
        for index in among:
            if words & set(map(fold, rows[index])):
                return index, True
    if data > full[0]:
        return full[full.index(data) - 1], True
    return data, bool(header) or not numeric


def start_of_edges(
    rows: Rows, header: bool | None, given: Iterable[int | str | None], ids: set[str]
) -> Start:
    """The data starts at the first row that looks like a link. `ids` are the nodes', folded."""
    halves = [index for index, cells in enumerate(rows) if len(cells) > 1 and fold("".join(cells)) in ids]
    full = sorted({*_full_rows(rows), *halves})  # A link that lacks an end is a fault, and not a title.
    if header is False:
        return full[0], False
    names = _words(given)
    for index in full:
        words = {fold(cell.lstrip("#% ")) for cell in rows[index]}
        if any(pair and words.issuperset(pair) for pair in (names, *END_NAMES)):
            return index, True
        if len(words & ids) > 1:
            break
    if header:
        return full[0], True
    # A first link between unknown nodes must not pass for a header, so the shape of an id counts too.
    shapes = {_shape(node) for node in ids}
    data = next((i for i in full if any(_shape(fold(cell)) in shapes for cell in rows[i] if cell)), None)
    if data is None:
        return full[0], not any(map(is_number, rows[full[0]]))
    return (full[full.index(data) - 1], True) if data > full[0] else (data, False)


def _words(columns: Iterable[int | str | None]) -> set[str]:
    return {fold(name) for name in columns if isinstance(name, str) and not is_number(name)}


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _full_rows(rows: Rows) -> list[int]:
    """All but titles, which are too short for the table or fill only one cell."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    full = [i for i, cells in enumerate(rows) if len(cells) >= width - 1 and sum(map(bool, cells)) > 1]
    return full or [0]
