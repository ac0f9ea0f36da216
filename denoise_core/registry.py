"""Look-up of backbones, denoisers, repairs and noise kinds by name or import path."""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import TypeVar

from denoise_core.errors import InputError, did_you_mean

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Built-in entries by name; a user's own by `package.module:Name`."""

    def __init__(self, kind: str, entries: dict[str, T], base: type | None = None) -> None:
        self.kind, self._entries, self._base = kind, entries, base

    def __getitem__(self, name: str) -> T:
        if name in self._entries:
            return self._entries[name]
        if ":" not in name:
            raise InputError(
                f"Unknown {self.kind} '{name}'. Allowed: {', '.join(self)}, or an import path such as "
                f"package.module:Name.{did_you_mean(name, self)}"
            )
        try:
            entry = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Can't import the {self.kind} '{name}': {error}") from error
        if self._base and not (isinstance(entry, type) and issubclass(entry, self._base)):
            raise InputError(f"'{name}' must be a subclass of denoise_core.{self._base.__name__}.")
        if not callable(entry):
            raise InputError(f"The {self.kind} '{name}' must be a function.")
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
