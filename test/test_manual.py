"""The code that the README and the manual show. The snippets check results, so they need a GPU."""

import re

import numpy as np
import pytest
from harness import ON_GPU, ROOT, run_python


def test_readme():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {}
    exec(code.replace("pycuda.autoinit", "pycuda.autoprimaryctx"), names)
    assert names["reverse"].requires_cooperative_launch
    if ON_GPU:
        np.testing.assert_array_equal(names["x"].get(), np.arange(1024)[::-1])


@pytest.mark.gpu
@pytest.mark.parametrize("path", sorted(ROOT.glob("doc/snippets/*.py")), ids=lambda path: path.stem)
def test_snippet(path):
    assert run_python(path).stdout == "correct\n"
