"""Random values of right and wrong types: the kernel gets the value given, or the call raises.

What a value means is worked out here with NumPy alone, from the dtypes of test_signatures.py.
"""

import math
import random

import harness
import numpy as np
import pytest
from kernels import PRELUDE, Echoes, received
from pycuda import gpuarray
from test_signatures import SCALARS, VECTORS, as_python, random_struct, random_value

from pycuda_coop import ArgumentError

MODULES = 100 if harness.ON_GPU else 20
CODES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
POINTEES = {"float": "f4", "double": "f8", "int": "i4", "__half": "f2", "short": "i2"}


def scalars_of(value):
    """All numbers in it, in order. A dict or a record with our names counts in their order."""
    if isinstance(value, dict):
        value = [value[name] for name in sorted(value)]
    elif isinstance(value, np.void):
        value = [value[name] for name in sorted(value.dtype.names)]
    elif isinstance(value, np.ndarray):
        value = list(value.flat)
    if isinstance(value, tuple | list):
        return [number for item in value for number in scalars_of(item)]
    return [value]


def real_parts(numbers):
    return [part for z in numbers for part in ((z.real, z.imag) if np.iscomplexobj(z) else (z,))]


def means_the_same(given, arrived):
    """Floats may have been rounded to their type. A real number may have become a complex one."""
    sent, got = scalars_of(given), scalars_of(arrived)
    if len(sent) != len(got):
        sent, got = real_parts(sent), real_parts(got)
    return len(sent) == len(got) and all(map(is_same_number, sent, got))


def is_same_number(sent, got):
    if sent is None:
        return got == 0
    if got.dtype.kind in "iu":
        return not isinstance(sent, complex | float | np.inexact) and int(sent) == int(got)
    with np.errstate(over="ignore"):
        rounded = np.complex128(sent).astype(got.dtype if got.dtype.kind == "c" else "c16")
        rounded = rounded if got.dtype.kind == "c" else rounded.real.astype(got.dtype)
    return np.isfinite(got) and got == rounded and (got.dtype.kind == "c" or sent.imag == 0)


def any_number(rng):
    edge = rng.choice([-1, 1]) * 2 ** rng.choice([0, 7, 8, 15, 16, 31, 32, 63, 64]) - rng.randrange(
        2
    )
    code = np.dtype(rng.choice(CODES))
    of_numpy = np.True_ if code.kind == "b" else random_value(rng, code)
    small = code.type(rng.randrange(100))
    floats = [0.5, 7e4, 1e39, 1 + 2j]
    return rng.choice(
        [edge, rng.randrange(100), rng.choice(floats), of_numpy, small, np.array(small)]
    )


def spoiled(rng, value):
    """A value of Python's with one part replaced, left out or added."""
    if not isinstance(value, dict | tuple | list) or rng.random() < 0.1:
        return rng.choice([any_number(rng), any_number(rng), None, "1", (1, 2)])
    changed = dict(value) if isinstance(value, dict) else list(value)
    key = rng.choice(list(changed) if isinstance(changed, dict) else range(len(changed)))
    if rng.random() < 0.15:
        del changed[key]
    else:
        changed[key] = spoiled(rng, changed[key])
    return changed


def with_other_fields(rng, dtype):
    """The same names, of which some have other types. The offsets may differ too."""
    if dtype.subdtype:
        return np.dtype((with_other_fields(rng, dtype.base), dtype.shape))
    if not dtype.names:
        return np.dtype(rng.choice(CODES[1:])) if rng.random() < 0.3 else dtype
    names = rng.sample(dtype.names, len(dtype.names)) if rng.random() < 0.3 else dtype.names
    return np.dtype(
        [(n, with_other_fields(rng, dtype[n])) for n in names], align=rng.random() < 0.7
    )


def candidates(rng, type_):
    right = random_value(rng, type_.dtype)
    yield spoiled(rng, as_python(right))
    yield any_number(rng)
    yield random_value(rng, with_other_fields(rng, type_.dtype))
    # Bytes are the one thing that may stand for anything.
    code = np.dtype(rng.choice([each for each in CODES[1:] if each != "u1"]))
    count = rng.choice([1, len(scalars_of(right)), math.ceil(type_.dtype.itemsize / code.itemsize)])
    yield np.array([random_value(rng, code) for _ in range(count)])


@pytest.mark.parametrize("seed", range(MODULES))
def test_values(seed):
    rng = random.Random(seed)
    types, prelude = SCALARS + VECTORS, PRELUDE
    for number in range(8):
        struct, _, source = random_struct(rng, f"S{number}", types)
        types, prelude = [*types, struct], prelude + source
    names = [f"char, {type_.name}" for type_ in types]
    echoes = Echoes(names, typed=True, linkage='extern "C"' * (seed % 2), prelude=prelude)
    taken = refused = 0
    for name, type_ in zip(names, types, strict=True):
        kernel = echoes[name]
        for given in (each for _ in range(12) for each in candidates(rng, type_)):
            try:
                data = received(
                    lambda out: kernel(out, 0, given, block=1),  # noqa: B023
                    1 + type_.dtype.itemsize,
                )
            except ArgumentError:
                refused += 1
                continue
            taken += 1
            arrived = np.frombuffer(data[1:], type_.dtype)[0]
            assert means_the_same(given, arrived), (name, given, arrived)
    assert min(taken, refused) > 200


def test_arrays():
    rng = random.Random(0)
    echoes = Echoes([f"const {name} *" for name in POINTEES], typed=True)
    kernels = {code: echoes[f"const {name} *"] for name, code in POINTEES.items()}
    views = [lambda x: x, lambda x: x[1:], lambda x: x.T, lambda x: x[:, 1:], lambda x: x[::2]]
    for _ in range(500):
        wanted = rng.choice(list(kernels))
        code, view = rng.choice([wanted, rng.choice(CODES[:-2])]), rng.choice(views)
        shape = (rng.randint(2, 4), rng.randint(2, 4))
        array, on_host = view(gpuarray.empty(shape, code)), view(np.empty(shape, code))
        launch = lambda out: kernels[wanted](out, array, block=1)  # noqa: B023, E731
        if on_host.flags.c_contiguous and code.replace("u", "i") == wanted:
            assert received(launch, 8) == np.uintp(array.ptr).tobytes()
        else:
            with pytest.raises(ArgumentError):
                received(launch, 8)
