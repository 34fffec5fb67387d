"""A graph that is launched in the capture of another."""

from __future__ import annotations

from typing import NamedTuple

from .. import _native
from .._errors import LogicError, UnsupportedError
from .recording import Body, Recording


def record_child(parent: Recording, stream: int, child: Recording) -> None:
    if child.condition_setters:
        raise UnsupportedError(
            "a graph with while_() or if_() cannot be the child of another. Put its code in a "
            "function, and call that in both captures."
        )
    if child.is_device_updatable:
        raise UnsupportedError("a graph with a device_updatable_kernel_node cannot be copied")
    if child.context != parent.context:
        raise LogicError("Graph.launch(): the graph belongs to another context than the capture.")
    if not _native.graph_nodes(child.graph):
        return  # Some drivers crash on an empty child.

    parent.keep_all_of(child)
    parent.hold(*child.owners_in_use())
    for kernel in child.edited.values():
        kernel.write_to_graph()

    # A copy that still had its original's workspaces must never run.
    parent.unended_bodies += 1
    node = _native.add_child(stream, child.graph)
    _Copy(parent, child, stream, {}).adopt(node, child.graph)
    parent.unended_bodies -= 1


class _Copy(NamedTuple):
    parent: Recording
    child: Recording
    stream: int
    moved_workspaces: dict[int, int]

    def adopt(self, node: int, original: int) -> None:
        """Tells the parent what the child knows of the nodes inside `node`."""
        copy = _native.child_graph(node)
        self.parent.bodies[node] = Body("graph", copy)
        for old, _ in _native.graph_nodes(original):
            new = _native.find_in_clone(old, copy)
            if body := self.child.bodies.get(old):
                self.adopt(new, body.graph)
            elif launch := self.child.launches.get(old):
                self.parent.launches[new] = launch._replace(owners=[])  # They are held as fixed.
                if last := self.child.last_of_batch.get(old):
                    self.parent.last_of_batch[new] = _native.find_in_clone(last, copy)
                if self.child.has_workspaces:
                    kernel = _native.make_kernel_node(new, launch.function, None)
                    kernel.move_workspace(self.parent, self.stream, self.moved_workspaces)
