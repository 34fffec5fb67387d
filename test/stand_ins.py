"""Arrays that follow other libraries' protocols."""

import ctypes
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np

ADDRESS = 1 << 40  # No kernel reads there.


def interface_array(stream=None, **changes):
    interface = {
        "shape": (1,),
        "typestr": "<i4",
        "data": (ADDRESS, False),
        "version": 3,
        "stream": stream,
    }
    return SimpleNamespace(__cuda_array_interface__=interface | changes)


class DLPackArray:
    """NumPy's own capsule, with another device's name on it."""

    def __init__(self, device_type=2, versioned=True):
        self.array = np.arange(8, dtype=np.int32)[2:]
        self.device_type, self.versioned, self.streams = device_type, versioned, []

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, *, stream, **newer):
        if newer and not self.versioned:
            raise TypeError("unexpected keyword")
        capsule = self.array.__dlpack__(**newer)
        self.streams.append(stream)
        return capsule


def _api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_pointer_in = _api("PyCapsule_GetPointer", ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
_capsule = _api(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)
_TENSOR_BYTES, _DEVICE_AT = 48, 8


class StandIn:
    """A library with a current stream. Its arrays wrap NumPy's, which no kernel can really read."""

    current_stream = 0

    def __init__(self, array, device=(2, 0)):
        self.array, self.device = array, device
        self.address = array.ctypes.data

    def __dlpack_device__(self):
        return self.device

    def _export(self):
        capsule = self.array.__dlpack__()
        tensor = _pointer_in(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + _DEVICE_AT)[:] = self.device
        return capsule, tensor


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def _fill_tensor(array, out):
    array.exported, tensor = array._export()
    ctypes.memmove(out, tensor, _TENSOR_BYTES)
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_size_t))
def _export_managed(array, out):
    capsule = array.array.__dlpack__(max_version=(1, 0))
    out[0] = _pointer_in(capsule, b"dltensor_versioned")
    (ctypes.c_int32 * 2).from_address(out[0] + 32 + _DEVICE_AT)[:] = array.device
    _api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(capsule, _USED)
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_size_t))
def _work_stream(_type, _device, out):
    out[0] = StandIn.current_stream
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_ssize_t)
def _stream_pointer():
    return StandIn.current_stream


_USED, _API_NAME, _CYTHON_NAME = (
    b"used_dltensor_versioned",
    b"dlpack_exchange_api",
    b"intptr_t (void)",
)
_tables = []


def _exchange_api(fill_tensor):
    entries = (None, _export_managed, None, fill_tensor, _work_stream)
    addresses = [entry and ctypes.cast(entry, ctypes.c_void_p).value for entry in entries]
    _tables.append((ctypes.c_void_p * 7)(1 | 3 << 32, None, *addresses))
    return _capsule(ctypes.addressof(_tables[-1]), _API_NAME, None)


class Exchanged(StandIn):
    __dlpack_c_exchange_api__ = _exchange_api(_fill_tensor)


class ExchangedAsManaged(StandIn):
    __dlpack_c_exchange_api__ = _exchange_api(None)


class OldTensor(StandIn):
    """PyTorch's before 2.10."""

    conjugate = negative = detached = False
    version = 0
    itemsize = property(lambda self: self.array.itemsize)

    def is_conj(self):
        return self.conjugate

    def is_neg(self):
        return self.negative

    def detach(self):
        plain = OldTensor(self.array, self.device)
        plain.detached, plain.conjugate = True, self.conjugate
        return plain

    def conj(self):
        self.conjugate = not self.conjugate
        return self

    def __dlpack__(self, *, stream):
        assert (stream, self.detached, self.conjugate) == (-1, True, False)
        return self._export()[0]

    def __index__(self):
        return self.array.item().__index__()


class Tensor(OldTensor):
    __dlpack_c_exchange_api__ = Exchanged.__dlpack_c_exchange_api__


class CuPyArray(StandIn):
    _c_contiguous = property(lambda self: self.array.flags.c_contiguous)
    dtype = property(lambda self: self.array.dtype)
    shape = property(lambda self: self.array.shape)
    strides = property(lambda self: self.array.strides)
    data = property(lambda self: SimpleNamespace(ptr=self.address, device_id=self.device[1]))


class JaxArray(StandIn):
    is_ready = False

    def block_until_ready(self):
        self.is_ready = True

    def __dlpack__(self, stream=None):
        assert (stream, self.is_ready) == (None, True)
        return self._export()[0]


def _current(_device=None):
    return SimpleNamespace(cuda_stream=StandIn.current_stream, ptr=StandIn.current_stream)


def _increment_versions(tensors):
    for tensor in tensors:
        tensor.version += 1


@contextmanager
def in_stream(handle):
    before, StandIn.current_stream = StandIn.current_stream, handle
    try:
        yield
    finally:
        StandIn.current_stream = before


MODULES = {
    "torch": SimpleNamespace(
        Tensor=OldTensor,
        cuda=SimpleNamespace(current_stream=_current, is_initialized=lambda: False),
        _C=SimpleNamespace(_increment_version=_increment_versions),
        autograd=SimpleNamespace(
            graph=SimpleNamespace(increment_version=lambda tensor: _increment_versions([tensor]))
        ),
    ),
    "cupy": SimpleNamespace(
        ndarray=CuPyArray,
        cuda=SimpleNamespace(
            get_current_stream=_current,
            Stream=object,
            ExternalStream=in_stream,
            MemoryPool=lambda: SimpleNamespace(malloc=None),
            using_allocator=nullcontext,
        ),
    ),
    "cupy.cuda.stream": SimpleNamespace(
        __pyx_capi__={
            "get_current_stream_ptr": _capsule(
                ctypes.cast(_stream_pointer, ctypes.c_void_p), _CYTHON_NAME, None
            )
        }
    ),
    "jax": SimpleNamespace(Array=JaxArray),
}
