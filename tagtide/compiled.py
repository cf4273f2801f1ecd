"""How kernels are compiled, cached and spread over threads."""

import hashlib
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_PLUMBING = ("tagtide.columns", "tagtide.errors", "tagtide.events", "tagtide.settings")


def kernel(function: Function) -> Function:
    """Compile `function`, cached on disk, to run without the GIL.

    A kernel allocates nothing: its caller passes the output and the scratch space. That lets Numba drop its
    reference counts, on which threads that read the same arrays would otherwise contend.
    """
    return _compile(function)


def inlined(function: Function) -> Function:
    """A kernel that is pasted into its callers. Only such a one may return a slice."""
    return _compile(function, inline="always")


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def copy_memory(typing_context: Any, target: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    """In a kernel, `target[at : at + size] = source[start : start + size]` for arrays of bytes, as one `memmove`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 2))
        places = builder.gep(target, [arguments[1]]), builder.gep(source, [arguments[3]])
        cgutils.raw_memmove(builder, *places, arguments[4], 1)

    return numba.void(target, numba.intp, source, numba.intp, numba.intp), generate


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel, start loading `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, number = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        for_reading, keep, as_data = number(0), number(3), number(1)
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [address, for_reading, keep, as_data],
        )

    return numba.void(array, numba.intp), generate


def _compile(function: Function, **options: str) -> Function:
    # Numba would keep a cached kernel after a change to a kernel that it calls in another file.
    function.__qualname__ += "_" + _digest(function.__module__)
    jit = numba.njit(nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher: Any = jit(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


class _Cache(FunctionCache):
    """Numba's own would set up the whole compiler before it loads a kernel, which is a third of a short run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return self._load_overload(sig, target_context)


@cache
def _digest(module: str) -> str:
    """A hash of a module's source, and of the modules of this package whose functions and types it imports."""
    names = vars(sys.modules[module])
    homes = {str(getattr(value, "__module__", "")) for value in names.values()} - {module}
    imported = sorted(home for home in homes if home.startswith("tagtide.") and not home.startswith(_PLUMBING))
    source = Path(names["__file__"]).read_bytes() + "".join(map(_digest, imported)).encode()
    return hashlib.sha256(source).hexdigest()[:8]


class Threads:
    """Runs a kernel over pieces of a job on several cores."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(max(1, self.size - 1), thread_name_prefix="kernel")

    def run(self, work: Callable[[int, slice], Result], total: int, smallest: int = 64) -> list[Result]:
        """Call `work(thread, piece)` for pieces that cover `range(total)`. Returns the results in order."""
        step = max(smallest, -(-total // (8 * self.size)))
        numbers, results = count(), [cast(Result, None)] * -(-total // step)

        def take(thread: int) -> None:
            while (number := next(numbers)) < len(results):
                results[number] = work(thread, slice(number * step, min((number + 1) * step, total)))

        others = [self._pool.submit(take, thread) for thread in range(1, min(self.size, len(results)))]
        take(0)
        for other in others:
            other.result()
        return results
