"""A body of while_() cannot carry a value in Python. Right bodies matter as much as wrong ones."""

import contextlib
import runpy
import sys
import textwrap
import weakref

import numpy as np
import pytest
from pycuda import driver as drv
from pycuda import gpuarray

from pycuda_coop import capture

PRELUDE = """
import contextlib, dataclasses, types
import numpy as np
from pycuda import driver, gpuarray
from kernels import small
from pycuda_coop import capture

def array():
    return gpuarray.to_gpu(np.ones(4, np.float32))

def use(*values):
    for value in values:
        is_number = isinstance(value, (int, float))
        store(flag if is_number else value, np.int32(value if is_number else 0), block=1)

class Solver:
    def __init__(self, u):
        self.u, self.v, self.out, self.t, self.steps = u, array(), u, 0.0, 0

    def swap(self):
        use(self.u, self.v)
        self.u, self.v = self.v, self.u

    def replace(self):
        self.u = self.u * 2

    def advance(self):
        use(self.t)
        self.t += 1

    def right_step(self):
        self.out = self.u * 2
        self.u += self.out
        self.steps += 1

@dataclasses.dataclass(slots=True)
class Slotted:
    u: object

class Lazy:
    def __getattribute__(self, name):
        assert name == "__dict__", name
        return {}

def doubled(x):
    x = x * 2
    return x

store, flag, lazy = small("store"), array(), Lazy()
"""
SET_UP = """
a, b, scratch, t, count = array(), array(), array(), 0.0, 0
leftover, solver, slotted, raw = a, Solver(a), Slotted(array()), driver.mem_alloc(4)
fields, named, state, point = [array(), array()], {"u": array()}, (array(), 1), (0, 0)
space = types.SimpleNamespace(inner=types.SimpleNamespace(u=array()))
other_raw, go = driver.mem_alloc(4), flag[:1]
"""
WRONG = {
    "use(a, b); a, b = b, a": "`a`",
    "b = b + 1": "`b`",
    "a = a + 1": "`a`",
    "new = b * 2; b = new": "`b`",
    "b = doubled(b)": "`b`",
    "b = b[1:]; use(b)": "`b`",
    "use(raw); raw, other_raw = other_raw, raw": "`raw`",
    "use(b); b.gpudata, scratch.gpudata = scratch.gpudata, b.gpudata": "`b.gpudata`",
    "use(fields[0]); fields[0], fields[1] = fields[1], fields[0]": r"`fields\[0\]`",
    "use(*fields); fields.reverse()": r"`fields\[0\]`",
    "named['u'] = named['u'] * 2": r"`named\['u'\]`",
    "state = (state[0] * 2, 1)": r"`state\[0\]`",
    "space.inner.u = space.inner.u * 2": "`space.inner.u`",
    "slotted.u = slotted.u * 2": "`slotted.u`",
    "solver.swap()": "`solver.u`",
    "solver.replace()": "`solver.u`",
    "use(t); t += 0.5": "number `t` from 0.0 to 0.5",
    "t = t + 1; b *= t": "number `t`",
    "later = t + 1; use(later); t = later": "number `t`",
    "t, count = t + 1, 0; use(t)": "number `t`",
    "solver.advance()": "number `solver.t`",
    "use(*point); point = (point[0] + 1, 0)": r"number `point\[0\]`",
}
RIGHT = [
    "a += b",
    "a[:] = a + b",
    "scratch = a * 2; a += scratch",
    "leftover = b; use(leftover, a)",
    "for leftover in (a, b): use(leftover)",
    "[use(leftover) for leftover in (a, b)]; leftover = b",
    "for _ in range(2): use(a, b); a, b = b, a",
    "for _ in range(2): solver.swap()",
    "solver.right_step()",
    "b = b.reshape(2, 2); use(b)",
    "scratch = gpuarray.empty_like(scratch); use(scratch)",
    "scratch = doubled(a); use(scratch)",
    "use(b); del scratch",
    "count += 1",
    "count += 1; print(count, end=''); assert count < 5; name = f'step {count}'",
    "t = 2.0; t *= 2; use(t)",
    "for count in range(3): use(count)",
    "for _ in range(2): use(count); count = 1 - count",
    "t += 0; use(t)",
]
each_place = pytest.mark.parametrize("place", ["global", "local"])
each_condition = pytest.mark.parametrize("condition", ["go", "lambda: go > 0"])


def program(body, place, condition, max_iterations=5):
    code = SET_UP + textwrap.dedent(f"""
        with capture() as graph, graph.while_({condition}, {max_iterations}):
            use(flag)
            {body}
    """)
    if place == "local":
        code = f"def main():{textwrap.indent(code, '    ')}\nmain()\n"
    return PRELUDE + code


@pytest.fixture
def run(tmp_path):
    def run_file(source):
        (tmp_path / "program.py").write_text(source)
        return runpy.run_path(tmp_path / "program.py")

    return run_file


@each_place
@each_condition
@pytest.mark.parametrize("body", WRONG)
def test_wrong_body(run, body, place, condition):
    with pytest.raises(drv.LogicError, match=WRONG[body]):
        run(program(body, place, condition))


@each_place
@each_condition
@pytest.mark.parametrize("body", RIGHT)
def test_right_body(run, body, place, condition):
    assert "flag" in run(program(body, place, condition))


@pytest.mark.parametrize("body", RIGHT)
def test_right_body_with_no_source(body):
    names = {}
    exec(program(body, "global", "go"), names)
    assert names["graph"].nodes[-1].name == "while"


@pytest.mark.parametrize("body", ["b = b + 1", "use(b); b, scratch = scratch, b"])
def test_wrong_body_with_no_source(body):
    with pytest.raises(drv.LogicError, match="`b`"):
        exec(program(body, "local", "go"), {})


def test_one_iteration_carries_nothing(run):
    assert "graph" in run(program("b = b + 1", "global", "go", max_iterations=1))


def test_number_that_only_the_condition_uses(run):
    with pytest.raises(drv.LogicError, match="number `t`"):
        run(program("t += 1", "local", "lambda: go > t"))


def test_global_of_another_module(run, tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("def step():\n    global u\n    u = u * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    prelude = "import model\nfrom model import step\nmodel.u = array()\n"
    with pytest.raises(drv.LogicError, match=r"`model\.u`"):
        run(program("step()", "global", "go").replace(SET_UP, prelude + SET_UP))
    del sys.modules["model"]


def ones():
    return gpuarray.to_gpu(np.ones(1, np.float32))


def test_behind_a_context_manager_of_the_users():
    @contextlib.contextmanager
    def repeated(flag):
        with capture() as graph, graph.while_(lambda: flag, 5):
            yield

    x = ones()
    with pytest.raises(drv.LogicError, match="`x`"), repeated(ones()):
        x = x * 2


def test_locals_do_not_outlive_a_del():
    flag, unrelated = ones(), ones()
    reference = weakref.ref(unrelated)
    with capture() as graph, graph.while_(flag, 5):
        flag *= 2
    del unrelated
    assert reference() is None


def test_the_users_own_locals_stay():
    flag = ones()
    names = locals()
    with capture() as graph, graph.while_(flag, 5):
        flag *= 2
    assert names["flag"] is flag


def test_condition_that_the_body_cannot_change():
    x = ones()
    refusal = pytest.raises(drv.LogicError, match="pass a function")
    with refusal, capture() as graph, graph.while_(x > 0, 5):
        x -= 1


def test_condition_that_is_computed_elsewhere():
    spare = [ones() for _ in range(3)]
    refusal = pytest.raises(drv.LogicError, match="records no work")
    with refusal, capture() as graph, graph.while_(spare.pop, 5):
        pass
