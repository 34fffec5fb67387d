"""What must hold for any input to our parsers. tools/fuzz.py and test_parsers.py both use these."""

from contextlib import suppress
from types import SimpleNamespace

from pycuda import _pvt_struct

from pycuda_coop import parse_format
from pycuda_coop._errors import LogicError
from pycuda_coop._signatures import built_in, declarations, fatbin, names, ptx, signatures
from pycuda_coop._signatures.model import FLOATS, Pointer, Scalar
from pycuda_coop._signatures.symbols import Symbols

NO_LAYOUTS = SimpleNamespace(view_offsets=None)


def check_format(data):
    try:
        items = parse_format(data + b" 0s")
    except _pvt_struct.error as error:
        if "too long" in str(error) or b"\0" in data:  # PyCUDA has no limit, and stops at a NUL.
            return
        items = None
    try:
        size = _pvt_struct.calcsize(data.replace(b"e", b"h") + b" 0s")
    except (_pvt_struct.error, MemoryError):
        size = None
    assert size == (None if items is None else items[-1].offset)


def check_compiler_output(data):
    """`data` may be a fatbin, PTX, generated C or a symbol. None may hang, or raise by surprise."""
    text = data.decode("latin-1")
    for module in (ptx.Ptx(text), ptx.for_device(fatbin.ptx_texts(data), (9, 0))):
        if module is None:
            continue
        for kernel in module.kernels:
            assert not module.syncs_grid(kernel) or "%envreg1" in text
            # A variable that is used is named twice: where it is declared, and in a function.
            assert all(text.count(name) >= 2 for name in module.variables_used_by(kernel))
            assert not module.parameters_read_as_constant(kernel) or "ld.global.nc" in text
            check_signature(kernel, [], module.parameters(kernel))
        symbols = Symbols("kernel", [*module.kernels, *module.variables, *module.externals])
        with suppress(LogicError):
            assert symbols.find(text[-40:]) or len(str(symbols.not_found(text[-40:]))) < 10_000
    for symbol, declared in declarations.read_declarations(text, text, b"").values():
        check_signature(symbol, declared, [ptx.PtxParameter("u", 8, 8, False)] * len(declared))
    names.display_name(data[:200])
    names.stable_symbol(text[:200])
    built_in.type_named(text[:200])


def check_signature(symbol, declared, in_ptx):
    signature = signatures.Signature(symbol, symbol, declared, in_ptx, NO_LAYOUTS)
    for parameter in signature.parameters:
        # The extension relies on these sizes.
        type_ = parameter.type
        assert type_.size == parameter.ptx.size
        if isinstance(type_, Scalar):
            assert type_.size in ((2, 4, 8) if type_.kind in FLOATS else (1, 2, 4, 8))
        assert not isinstance(type_, Pointer) or type_.size == 8
