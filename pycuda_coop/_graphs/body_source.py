"""What the source of a `with` block does with each variable, in order.

It follows calls of functions and methods whose source is at hand. With no source, it knows nothing.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .variables import Path, closure_of

_DEEPEST_CALL = 3
_SKIPPED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.Assert)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_Definition = ast.FunctionDef | ast.Lambda


class _Read(NamedTuple):
    path: Path
    for_target: Path | None  # If it is on the right of an assignment to this.


class _Assignment(NamedTuple):
    path: Path
    sources: frozenset[Path]  # All that its value was computed from, in this block.


def _is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


def _are_related(first: Path, second: Path) -> bool:
    return _is_within(first, second) or _is_within(second, first)


class BodySource:
    def __init__(self, code: CodeType, line: int, names: dict[str, Any], condition: object) -> None:
        """The `with` statement is on this line of `code`, and sees `names`."""
        self._names = names
        self._accesses: list[_Read | _Assignment] = []
        block = _Scope(self._accesses, names, {name: (name,) for name in names}, names)
        block.visit_all(_block_at(code, line))
        if isinstance(condition, FunctionType):
            block.follow(condition, [], {})

    def reads_before_assigning(self, path: Path) -> bool | None:
        """None if the source does not show."""
        wholes_read: list[Path] = []  # As in `state = step(state)`, for the path state.u.
        for access in self._accesses:
            if isinstance(access, _Assignment):
                if _is_within(path, access.path):
                    return any(_is_within(whole, access.path) for whole in wholes_read)
            elif _is_within(access.path, path):
                return True
            elif _is_within(path, access.path):
                wholes_read.append(access.path)
        return None

    def updates_from_itself(self, path: Path) -> bool:
        return any(
            _is_within(path, each.path)
            and any(
                _are_related(path, source) and _is_within(source, each.path)
                for source in each.sources
            )
            for each in self._accesses
            if isinstance(each, _Assignment)
        )

    def uses(self, path: Path) -> bool:
        """Other than to update it. To pass an object uses the numbers in it only if it is plain."""
        return any(
            (_is_within(each.path, path) or (each.path == path[:-1] and path[-1][0] == "["))
            and not (each.for_target and _is_within(path, each.for_target))
            for each in self._accesses
            if isinstance(each, _Read)
        )


class _Scope:
    """The block itself, or a function that it calls."""

    def __init__(
        self,
        accesses: list[_Read | _Assignment],
        block_names: dict[str, Any],
        paths: dict[str, Path],
        values: dict[str, Any],
        own_names: Iterable[str] = (),
        depth: int = 0,
    ) -> None:
        self._accesses, self._block_names = accesses, block_names
        self._paths = paths  # What the block calls each name of this scope.
        self._values, self._own_names, self._depth = values, set(own_names), depth
        self._target: Path | None = None

    def visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self._visit(node)

    def _visit(self, node: ast.AST) -> None:
        if isinstance(node, (*_SKIPPED, ast.JoinedStr)):
            return
        if isinstance(node, ast.Assign):
            self._visit_assignment(node.targets, node.value)
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value:
            self._visit_assignment([node.target], node.value)
        elif isinstance(node, ast.AugAssign):
            self._visit_assignment([node.target], node.value, is_augmented=True)
        elif isinstance(node, ast.For):
            self._visit_assignment([node.target], node.iter)
            self.visit_all([*node.body, *node.orelse])
        elif isinstance(node, _COMPREHENSIONS):
            self._visit_comprehension(node)
        elif isinstance(node, ast.Call):
            self._visit_call(node)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            self._assign(node, frozenset())
        elif path := self._path_of(node):
            self._accesses.append(_Read(path, self._target))
        else:
            self.visit_all(ast.iter_child_nodes(node))

    def _visit_assignment(
        self, targets: list[ast.expr], value: ast.expr, *, is_augmented: bool = False
    ) -> None:
        pairs = [(targets[0], value)]
        left, right = (each.elts if isinstance(each, ast.Tuple) else [] for each in pairs[0])
        if left and len(left) == len(right):
            pairs = list(zip(left, right, strict=True))
        sources = [self._sources_of(*pair, is_augmented) for pair in pairs]
        for (target, _), its_sources in zip(pairs, sources, strict=True):
            self._assign(target, its_sources)
        for target in targets[1:]:
            self._assign(target, frozenset().union(*sources))

    def _sources_of(self, target: ast.expr, value: ast.expr, is_augmented: bool) -> frozenset[Path]:
        start, outer, self._target = len(self._accesses), self._target, self._path_of(target)
        if is_augmented and self._target:
            self._accesses.append(_Read(self._target, self._target))
        self._visit(value)
        self._target = outer
        sources = {each.path for each in self._accesses[start:] if isinstance(each, _Read)}
        for earlier in reversed(self._accesses[:start]):
            if isinstance(earlier, _Assignment) and earlier.path in sources:
                sources |= earlier.sources
        return frozenset(sources)

    def _assign(self, target: ast.AST, sources: frozenset[Path]) -> None:
        if isinstance(target, ast.Tuple | ast.List | ast.Starred):
            for element in ast.iter_child_nodes(target):
                self._assign(element, sources)
        elif isinstance(target, ast.Name) and target.id in self._own_names:
            self._paths.pop(target.id, None)  # The caller's variable stays as it is.
            self._values.pop(target.id, None)
        elif path := self._path_of(target):
            self._accesses.append(_Assignment(path, sources))
        else:
            self.visit_all(ast.iter_child_nodes(target))  # As in `x[i] = ...`.

    def _visit_comprehension(self, node: Any) -> None:
        targets = (part for each in node.generators for part in ast.walk(each.target))
        hidden = {part.id for part in targets if isinstance(part, ast.Name)}
        self._visit(node.generators[0].iter)
        inner = _Scope(
            self._accesses,
            self._block_names,
            {name: path for name, path in self._paths.items() if name not in hidden},
            {name: value for name, value in self._values.items() if name not in hidden},
            depth=self._depth,
        )
        inner._target = self._target
        inner.visit_all(ast.iter_child_nodes(node))

    def _visit_call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Name) and node.func.id == "print":
            return
        function, positional = self._value_of(node.func), list(node.args)
        if isinstance(node.func, ast.Attribute) and _is_method(
            self._value_of(node.func.value), node.func.attr
        ):
            positional.insert(0, node.func.value)
        keywords = {each.arg: each.value for each in node.keywords if each.arg}
        is_plain = not any(isinstance(each, ast.Starred) for each in positional)
        self.visit_all(ast.iter_child_nodes(node))
        if type(function) is FunctionType and is_plain and self._depth < _DEEPEST_CALL:
            self.follow(function, positional, keywords)

    def follow(
        self, function: FunctionType, positional: list[ast.expr], keywords: dict[str, ast.expr]
    ) -> None:
        code, definition = function.__code__, _definition_of(function.__code__)
        if definition is None:
            return
        own_names = (*code.co_varnames, *code.co_cellvars)
        outer = function.__globals__ | closure_of(function)
        values = {name: value for name, value in outer.items() if name not in own_names}
        shared = (name for name in values.keys() & self._block_names.keys())
        paths: dict[str, Path] = {
            name: (name,) for name in shared if values[name] is self._block_names[name]
        }
        parameters = dict(zip(code.co_varnames[: code.co_argcount], positional, strict=False))
        for name, argument in (parameters | keywords).items():
            if name in own_names and (path := self._path_of(argument)):
                paths[name], values[name] = path, self._value_of(argument)
        callee = _Scope(
            self._accesses, self._block_names, paths, values, own_names, self._depth + 1
        )
        callee._target = self._target
        callee.visit_all(
            definition.body if isinstance(definition.body, list) else [definition.body]
        )

    def _path_of(self, node: ast.AST) -> Path | None:
        if isinstance(node, ast.Name):
            return self._paths.get(node.id)
        if isinstance(node, ast.Attribute):
            step = f".{node.attr}"
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            step = f"[{node.slice.value!r}]"
        else:
            return None
        start = self._path_of(node.value)
        return start and (*start, step)

    def _value_of(self, node: ast.AST) -> Any:
        """None if only running code would tell."""
        if isinstance(node, ast.Name):
            return self._values.get(node.id)
        if isinstance(node, ast.Attribute):
            return inspect.getattr_static(self._value_of(node.value), node.attr, None)
        return None


def _is_method(receiver: object, name: str) -> bool:
    """Whether a call passes the receiver too, as it does not for a function of a module."""
    of_class = inspect.getattr_static(type(receiver), name, None)
    return of_class is not None and of_class is inspect.getattr_static(receiver, name, None)


def _tree_of(code: CodeType) -> ast.Module:
    return _parsed("".join(linecache.getlines(code.co_filename)))


@lru_cache(maxsize=16)
def _parsed(source: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The compile of this source has given them.
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError):  # It has been edited since.
            return ast.parse("")


def _block_at(code: CodeType, line: int) -> list[ast.stmt]:
    statements = (node for node in ast.walk(_tree_of(code)) if isinstance(node, ast.With))
    for node in statements:
        if node.lineno <= line <= max(node.lineno, node.body[0].lineno - 1):
            return node.body
    return []


@lru_cache(maxsize=256)
def _definition_of(code: CodeType) -> _Definition | None:
    found = [
        node
        for node in ast.walk(_tree_of(code))
        if isinstance(node, _Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        == code.co_firstlineno
    ]
    return found[0] if len(found) == 1 else None
