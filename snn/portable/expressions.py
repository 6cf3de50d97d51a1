"""Typed expressions, each as numba text and as CUDA text."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from snn.portable.language import BOOL, F32, I32, I64, U8, Pointer, Reference, Scalar, Type, storage


class Unsupported(Exception):
    """Code outside the portable subset; the translator adds the line."""


@dataclass(frozen=True)
class Code:
    """An expression that is computed at run time. A function's several results are a tuple of types."""

    type: Type | tuple[Type, ...] | None
    py: str
    c: str
    address: str = ""  # for an array in a record, the numba text of the integer that holds it


@dataclass(frozen=True)
class Static:
    """A Python object that is known while translating: a literal, a function, a module."""

    value: Any

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | float | np.integer | np.floating)


Expression = Code | Static

FOLD: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow,
    "<<": operator.lshift, ">>": operator.rshift, "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def c_type(kind: Type | tuple[Type, ...] | None) -> str:
    if kind is None:
        return "void"
    if isinstance(kind, tuple):
        return f"Tuple{len(kind)}<{', '.join(map(c_type, kind))}>"
    if isinstance(kind, Scalar):
        return kind.name
    element = kind.element if isinstance(kind, Pointer) else kind
    return f"{element.name if isinstance(element, Scalar) else element.record.__name__}*"


def pointee(kind: Pointer | Reference) -> Scalar:
    """What numba's pointer points at: a record is bytes there."""
    return kind.element if isinstance(kind, Pointer) and isinstance(kind.element, Scalar) else U8


def natural(value: Expression) -> Type:
    """The type that a value has when nothing else decides."""
    if isinstance(value, Static):
        if not value.is_number:
            raise Unsupported(f"{value.value!r} is not a number")
        if isinstance(value.value, bool):
            return BOOL
        return F32 if isinstance(value.value, float | np.floating) else I64
    if value.type is None or isinstance(value.type, tuple):
        raise Unsupported("this call does not give exactly one value")
    return value.type


def _literal(value: Any, kind: Scalar) -> Code:
    if kind.dtype.kind == "f":
        number = float(kind.dtype.type(value))
        if not math.isfinite(number):
            raise Unsupported(f"{value} is not a finite number")
        return Code(kind, f"{kind.name}({number!r})", f"({number!r}{'f' if kind == F32 else ''})")
    if kind == BOOL:
        return Code(kind, str(bool(value)), str(bool(value)).lower())
    return Code(kind, f"{kind.name}({int(value)})", f"{kind.name}({int(value)}{'ull' if value >= 2**63 else 'll'})")


def cast(value: Expression, kind: Type) -> Code:
    given = natural(value)
    if isinstance(kind, Scalar) and isinstance(given, Scalar):
        if isinstance(value, Static):
            return _literal(value.value, kind)
        if given == kind:
            return value
        if kind == BOOL:
            return Code(BOOL, f"({value.py} != 0)", f"({value.c} != 0)")
        # numba chooses between sign and zero extension by the source's type, as C does.
        return Code(kind, f"{kind.name}({value.py})", f"{kind.name}({value.c})")
    if isinstance(value, Static) or c_type(given) != c_type(kind):
        raise Unsupported(f"a {c_type(given)} cannot be used as a {c_type(kind)}")
    return value


def common(left: Expression, right: Expression) -> Scalar:
    """The type in which two numbers are combined."""
    a, b = natural(left), natural(right)
    if not isinstance(a, Scalar) or not isinstance(b, Scalar):
        raise Unsupported("only numbers can be combined")
    if isinstance(left, Static) != isinstance(right, Static):
        literal, other = (a, b) if isinstance(left, Static) else (b, a)
        a = b = F32 if literal == F32 and other.dtype.kind != "f" else other
    wider = max(a, b, key=lambda kind: (kind.dtype.kind == "f", kind.dtype.itemsize))
    if {a.dtype.kind, b.dtype.kind} == {"i", "u"} and a.dtype.itemsize == b.dtype.itemsize:
        raise Unsupported(f"{a.name} and {b.name} cannot be combined without a cast")
    return I32 if wider in (BOOL, U8) else wider


def binary(symbol: str, left: Expression, right: Expression) -> Expression:
    if isinstance(left, Static) and isinstance(right, Static):
        return Static(FOLD[symbol](left.value, right.value))
    if isinstance(left, Code) and isinstance(left.type, Pointer) and symbol == "+":
        count, size = cast(right, I64), storage(left.type.element).itemsize
        py = f"as_{pointee(left.type).name}({left.py}, {count.py} * {size})"
        return Code(left.type, py, f"({left.c} + {count.c})")
    if symbol == "**":
        if not isinstance(right, Static) or right.value not in (2, 3, 4):
            raise Unsupported("** takes only the exponents 2, 3 and 4")
        return binary("*", left if right.value == 2 else binary("**", left, Static(right.value - 1)), left)
    kind = common(left, left if symbol in ("<<", ">>") else right)
    if symbol == "/" and kind.dtype.kind != "f":
        kind = F32
    if kind.dtype.kind == "f" and symbol not in ("+", "-", "*", "/", *COMPARISONS):
        raise Unsupported(f"{symbol} takes only integers")
    a, b = cast(left, kind), cast(right, kind)
    py, c = f"({a.py} {symbol} {b.py})", f"({a.c} {symbol.replace('//', '/')} {b.c})"
    if symbol in COMPARISONS:
        return Code(BOOL, py, c)
    # numba widens every integer result to 64 bits.
    return Code(kind, py if kind.dtype.kind == "f" or kind == I64 else kind.name + py, c)


def choice(test: Expression, yes: Expression, no: Expression) -> Expression:
    if isinstance(test, Static):
        return yes if test.value else no
    kind = common(yes, no) if isinstance(natural(yes), Scalar) else natural(yes)
    condition, a, b = cast(test, BOOL), cast(yes, kind), cast(no, kind)
    return Code(kind, f"({a.py} if {condition.py} else {b.py})", f"({condition.c} ? {a.c} : {b.c})")


def element(array: Expression, index: Expression) -> Code:
    if not isinstance(array, Code) or not isinstance(array.type, Pointer):
        raise Unsupported("only an array can be indexed")
    if isinstance(array.type.element, Reference):
        moved = cast(binary("+", array, index), array.type)
        return Code(array.type.element, moved.py, moved.c)
    at = cast(index, I64)
    return Code(array.type.element, f"{array.py}[{at.py}]", f"{array.c}[{at.c}]")


def field(record: Code, name: str, kind: Type) -> Code:
    assert isinstance(record.type, Reference)
    offset, c = record.type.record.dtype().fields[name][1], f"{record.c}->{name}"  # type: ignore[index]
    if isinstance(kind, Scalar):
        return Code(kind, f"as_{kind.name}({record.py}, {offset})[0]", c)
    if isinstance(kind, Reference):
        return Code(kind, f"as_u8({record.py}, {offset})", f"(&{c})")
    address = f"as_i64({record.py}, {offset})[0]"
    return Code(kind, f"as_{pointee(kind).name}({address}, 0)", c, address)
