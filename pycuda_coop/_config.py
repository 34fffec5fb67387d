"""LaunchConfig."""

from __future__ import annotations

from typing import Any, NoReturn, SupportsIndex

from . import _native
from ._attributes import ATTRIBUTES

Dim3 = tuple[int, int, int]
Size = SupportsIndex | tuple[SupportsIndex, ...]
# How the extension describes a launch: grid, block, shared and the attributes that are on.
Description = tuple[Dim3 | str, Dim3, int, dict[str, Any]]


class LaunchConfig:
    """The sizes and launch attributes of a direct call, for ``func(..., config=config)``.

    It takes the keywords of the call itself, checks their values once, and is immutable and
    hashable. Each keyword is a field: sizes read back as tuples of three, and an attribute that
    is off as None.
    """

    __slots__ = ("_attributes", "_request", "block", "grid", "shared")

    grid: Dim3 | str
    block: Dim3
    shared: int
    _attributes: dict[str, Any]
    _request: object

    def __new__(
        cls, *, block: Size, grid: Size | str = 1, shared: SupportsIndex = 0, **attributes: Any
    ) -> LaunchConfig:
        self = super().__new__(cls)
        request, description = _native.validate_request(grid, block, shared, attributes)
        fields = ("_request", "grid", "block", "shared", "_attributes")
        for name, value in zip(fields, (request, *description), strict=True):
            object.__setattr__(self, name, value)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in ATTRIBUTES:
            raise AttributeError(f"LaunchConfig has no field {name!r}")
        return self._attributes.get(name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a LaunchConfig is immutable: make a new one")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a LaunchConfig is immutable: make a new one")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *ATTRIBUTES]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LaunchConfig):
            return NotImplemented
        return keywords_of(self) == keywords_of(other)

    def __hash__(self) -> int:
        return hash(frozenset(keywords_of(self).items()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in keywords_of(self).items())
        return f"LaunchConfig({fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return described, ((self.grid, self.block, self.shared, self._attributes),)


def attributes_of(config: LaunchConfig) -> dict[str, Any]:
    """Those that are on."""
    return config._attributes


def keywords_of(config: LaunchConfig) -> dict[str, Any]:
    sizes = {"grid": config.grid, "block": config.block, "shared": config.shared}
    return sizes | attributes_of(config)


def described(description: Description) -> LaunchConfig:
    grid, block, shared, attributes = description
    return LaunchConfig(grid=grid, block=block, shared=shared, **attributes)
