"""A graph's nodes and edges, read from the driver."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from .. import _native
from .._attributes import ATTRIBUTES
from .._config import LaunchConfig, attributes_of, keywords_of
from .._cuda import NodeType
from .._errors import LogicError
from .._pycuda import drv
from .._signatures.names import display_name
from .recording import Recording

_KINDS: dict[int, str] = {kind: kind.name.lower() for kind in NodeType} | {
    NodeType.WAIT_EVENT: "event_wait"
}


@dataclass(frozen=True, eq=False)
class Node:
    """One operation of a graph."""

    #: "kernel", "memcpy", "memset", "conditional", "graph" for a child, and so on.
    kind: str
    #: The kernel's name, or "while", "if" or "else", or else the kind.
    name: str
    #: How the kernel is launched. Values come from the driver wherever it reports them.
    config: LaunchConfig | None = None
    #: The ``cudaGraphDeviceNode_t`` of a launch with ``device_updatable_kernel_node=True``.
    device_handle: int | None = None
    #: The nodes inside a conditional or a child.
    body: tuple[Node, ...] = ()

    # No fields. They are weak, so that a Node keeps no memory alive.
    _graph: ClassVar[Any] = staticmethod(lambda: None)
    _recording: ClassVar[Any] = staticmethod(lambda: None)
    _handle: ClassVar[int] = 0
    _editor: ClassVar[object] = None

    if TYPE_CHECKING:

        def set_argument(self, index: int, value: Any, /) -> None: ...

    def _begin_editing(self) -> None:
        graph, recording = self._graph(), self._recording()
        is_current = graph is not None and graph._recording is recording
        editor = graph._make_editor(self) if is_current else None
        # Again, since another thread may have updated the graph.
        if editor is None or graph._recording is not recording:
            raise LogicError(
                "this Node's graph has been updated or dropped: take it from graph.nodes again"
            )
        vars(self)["_editor"] = editor

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


Node.set_argument = _native.set_argument_method(Node)  # type: ignore[method-assign]


@dataclass(frozen=True)
class Edge:
    """`target` depends on `source`."""

    source: Node
    target: Node
    #: Whether the target may start before the source has ended.
    programmatic: bool


class Structure(NamedTuple):
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]


def read_structure(graph: object, recording: Recording) -> Structure:
    edges: list[Edge] = []
    nodes = _read_nodes(recording.graph, weakref.ref(graph), recording, edges)
    return Structure(nodes, tuple(edges))


def _read_nodes(
    handle: int, graph: weakref.ref[object], recording: Recording, edges: list[Edge]
) -> tuple[Node, ...]:
    setters = recording.condition_setters
    nodes: dict[int | None, Node] = {}
    for each, kind in _native.graph_nodes(handle):
        if each in setters or each in recording.last_of_batch:
            continue
        if kind == NodeType.KERNEL:
            node = _kernel_node(each, recording)
        elif body := recording.bodies.get(each):
            inside = _read_nodes(body.graph, graph, recording, edges)
            node = Node(_KINDS[kind], body.name, body=inside)
        else:
            node = _other_node(kind)
        vars(node).update(_graph=graph, _recording=weakref.ref(recording), _handle=each)
        nodes[each] = node
    for source, target, programmatic, _ in _native.graph_edges(handle):
        shown = setters.get(target, recording.last_of_batch.get(target, target))
        if source in nodes and shown in nodes:
            edges.append(Edge(nodes[source], nodes[shown], programmatic))
    return tuple(nodes.values())


def fixed_parts(recording: Recording) -> object:
    """What must stay the same in an update in place.

    The driver accepts a change of most attributes, and then ignores some, such as the cluster.
    """
    if recording.bodies:
        return object()  # Equal to nothing.
    nodes = _native.graph_nodes(recording.graph)
    numbers = {handle: number for number, (handle, _) in enumerate(nodes)}
    edges = _native.graph_edges(recording.graph)
    return (
        [
            _native.node_attributes(handle) if kind == NodeType.KERNEL else kind
            for handle, kind in nodes
        ],
        [(numbers[source], numbers[target], *rest) for source, target, *rest in edges],
    )


def _other_node(kind: int) -> Node:
    name = _KINDS.get(kind, "other")
    return Node(name, name)


def _kernel_node(handle: int, recording: Recording) -> Node:
    symbol, grid, block, shared = _native.kernel_node(handle)
    launch = recording.launches.get(handle)
    if launch is None:  # Another library's.
        cooperative = _native.node_attribute(handle, "cooperative")
        config = LaunchConfig(grid=grid, block=block, shared=shared, cooperative=cooperative)
        return Node("kernel", display_name(symbol), config)

    # The driver reports a default for every attribute, so it is asked only for those given.
    attributes = dict(attributes_of(launch.config))
    for name in attributes:
        if ATTRIBUTES[name].readable:
            with suppress(drv.LogicError):  # Older drivers report fewer.
                attributes[name] = _native.node_attribute(handle, name)
    if batch := launch.config.batch:
        grid = (grid[0], 1, 1)
    config = LaunchConfig(grid=grid, block=block, shared=shared, batch=batch, **attributes)
    name = _native.kernel_name(launch.function)
    return Node("kernel", name, config, recording.device_handles.get(handle))


def to_dot(structure: Structure) -> str:
    numbers: dict[Node, int] = {}
    lines = ["digraph {", "  node [shape=box];", *_dot_nodes(structure.nodes, numbers, "  ")]
    for edge in structure.edges:
        style = ' [style=dashed, label="programmatic"]' if edge.programmatic else ""
        lines.append(f"  n{numbers[edge.source]} -> n{numbers[edge.target]}{style};")
    return "\n".join([*lines, "}", ""])


def _dot_nodes(nodes: tuple[Node, ...], numbers: dict[Node, int], indent: str) -> Iterator[str]:
    for node in nodes:
        number = numbers[node] = len(numbers)
        keywords = keywords_of(node.config) if node.config else {}
        label = "\n".join([node.name, *(f"{name}={value}" for name, value in keywords.items())])
        quoted = label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        if not node.body:
            yield f'{indent}n{number} [label="{quoted}"];'
            continue
        yield f"{indent}subgraph cluster_{number} {{"
        yield f'{indent}  n{number} [label="{quoted}", shape=diamond];'
        yield from _dot_nodes(node.body, numbers, indent + "  ")
        yield f"{indent}}}"
