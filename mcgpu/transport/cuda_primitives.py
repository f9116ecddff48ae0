"""The GPU's versions of ``primitives``: one hardware instruction each."""

from collections.abc import Callable
from typing import Any

from numba import int32, uint32
from numba.extending import overload

from mcgpu.devices import numba_cuda
from mcgpu.transport import primitives

cuda = numba_cuda()


def _on_cuda(function: Callable[..., Any]) -> None:
    primitive = getattr(primitives, function.__name__)
    overload(primitive, target="cuda", jit_options={"fastmath": True}, strict=False)(
        lambda *_: function
    )


@_on_cuda
def log2(x: float) -> float:
    return cuda.libdevice.fast_log2f(x)


@_on_cuda
def exp2(x: float) -> float:
    return cuda.libdevice.exp2f(x)


@_on_cuda
def sincos(angle: float) -> tuple[float, float]:
    return cuda.libdevice.fast_sinf(angle), cuda.libdevice.fast_cosf(angle)


@_on_cuda
def add(array: Any, index: int, value: int) -> int:
    return cuda.atomic.add(array, uint32(index), value)


@_on_cuda
def votes(condition: bool) -> int:
    return int32(cuda.popc(cuda.ballot_sync(0xFFFFFFFF, condition)))
