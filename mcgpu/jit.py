"""One way to compile a function for both the CPU and CUDA."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

from mcgpu.cache import source_digest
from mcgpu.devices import numba_cuda

F = TypeVar("F", bound=Callable[..., Any])


def portable(function: F) -> F:
    """Compile a function that allocates nothing, to be inlined into CPU loops and CUDA kernels.

    Integer arithmetic widens to 64 bits, and a bare literal widens float32 to float64: cast.
    """
    options = {"fastmath": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(F, njit(no_cfunc_wrapper=True, **options)(function))


def cpu_kernel(function: F, variant: str = "") -> F:
    """Compile a CPU entry point that allocates nothing, releases the GIL and is cached on disk."""
    options = {"fastmath": True, "error_model": "numpy", "nogil": True, "_nrt": False}
    return cast(
        F, njit(cache=True, no_cfunc_wrapper=True, **options)(_versioned(function, variant))
    )


def cuda_kernel(function: Callable[..., None], variant: str = "", **options: Any) -> Any:
    """Compile a CUDA kernel that is cached on disk."""
    return numba_cuda().jit(cache=True, fastmath=True, **options)(_versioned(function, variant))


def _versioned(function: F, variant: str) -> F:
    """Name a function after the source of its folder, where its callees must be.

    numba's cache watches only the function's own file, but files it under its name. Closures
    made from one definition each need their own ``variant``.
    """
    folder = Path(str(sys.modules[function.__module__].__file__)).parent
    function.__qualname__ += f"_{variant}_{source_digest(folder, Path(__file__))}"
    return function
