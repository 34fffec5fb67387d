"""LaunchConfig."""

from __future__ import annotations

from typing import Any, NoReturn, SupportsIndex

from . import _native
from ._attributes import ATTRIBUTES

Dim3 = tuple[int, int, int]
Size = SupportsIndex | tuple[SupportsIndex, ...]
# How the extension describes a launch: grid, block, shared, the attributes that are on, work and
# batch. A size that is None is left to the launcher.
Description = tuple[Dim3 | str | None, Dim3 | None, int, dict[str, Any], int | None, int | None]
_FIELDS = ("grid", "block", "shared", "_attributes", "work", "batch")


class LaunchConfig:
    """The sizes and launch attributes of a direct call, for ``func(..., config=config)``.

    It takes the keywords of the call itself, checks their values once, and is immutable and
    hashable. Each keyword is a field: sizes read back as tuples of three, and an attribute that
    is off as None. So does a size that is left to the launch. With only `block`, the grid is 1.
    """

    __slots__ = ("_attributes", "_request", "batch", "block", "grid", "shared", "work")

    grid: Dim3 | str | None
    block: Dim3 | None
    shared: int
    work: int | None
    batch: int | None
    _attributes: dict[str, Any]
    _request: object

    def __new__(
        cls,
        *,
        block: Size | None = None,
        grid: Size | str | None = None,
        shared: SupportsIndex = 0,
        work: SupportsIndex | None = None,
        batch: SupportsIndex | None = None,
        **attributes: Any,
    ) -> LaunchConfig:
        self = super().__new__(cls)
        request, description = _native.validate_request(
            grid, block, shared, attributes, work, batch
        )
        for name, value in zip(("_request", *_FIELDS), (request, *description), strict=True):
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
        return described, (tuple(getattr(self, name) for name in _FIELDS),)


def attributes_of(config: LaunchConfig) -> dict[str, Any]:
    """Those that are on."""
    return config._attributes


def keywords_of(config: LaunchConfig) -> dict[str, Any]:
    sizes = {name: getattr(config, name) for name in _FIELDS if name != "_attributes"}
    return {name: size for name, size in sizes.items() if size is not None} | attributes_of(config)


def described(description: Description) -> LaunchConfig:
    """A pickle of format 1 ends after the attributes."""
    keywords: dict[str, Any] = dict(zip(_FIELDS, description, strict=False))
    attributes = keywords.pop("_attributes")
    return LaunchConfig(**keywords, **attributes)
