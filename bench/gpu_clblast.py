"""Times CLBlast's SGEMM, as it is shipped, on the first OpenCL GPU."""

import ctypes
import statistics
import time
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from functools import cache

import numpy as np
from numpy.typing import NDArray

GPU, COPY_HOST_MEMORY, ROW_MAJOR, NOT_TRANSPOSED = 4, 32, 101, 111
CALLS = 20


@cache
def opened() -> tuple[ctypes.CDLL, c_void_p, c_void_p]:
    """The library, a context and a queue."""
    cl = ctypes.CDLL("libOpenCL.so.1")
    cl.clCreateContext.restype = cl.clCreateCommandQueue.restype = cl.clCreateBuffer.restype = c_void_p
    platforms, count, device = (c_void_p * 16)(), ctypes.c_uint(), c_void_p()
    cl.clGetPlatformIDs(len(platforms), platforms, byref(count))
    if all(cl.clGetDeviceIDs(c_void_p(p), c_uint64(GPU), 1, byref(device), None) for p in platforms[: count.value]):
        raise OSError("OpenCL has no GPU")
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
    return cl, context, c_void_p(cl.clCreateCommandQueue(context, device, c_uint64(0), None))


def seconds(a: NDArray[np.float32], b: NDArray[np.float32]) -> float:
    """For one of many products that are queued back to back, with the matrices on the device."""
    cl, context, queue = opened()
    sgemm = ctypes.CDLL("libclblast.so.1").CLBlastSgemm
    c = np.zeros((a.shape[0], b.shape[1]), np.float32)
    left, right, result = (
        (
            c_void_p(
                cl.clCreateBuffer(
                    context, c_uint64(COPY_HOST_MEMORY), c_size_t(x.nbytes), c_void_p(x.ctypes.data), None
                )
            ),
            c_size_t(0),
            c_size_t(x.shape[1]),
        )
        for x in (a, b, c)
    )
    sizes = [c_size_t(size) for size in (*c.shape, a.shape[1])]
    operands = (c_float(1), *left, *right, c_float(0), *result)
    samples = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(CALLS):
            if status := sgemm(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, *sizes, *operands, byref(queue), None):
                raise OSError(f"CLBlast failed with {status}")
        cl.clFinish(queue)
        samples.append((time.perf_counter() - start) / CALLS)
    cl.clEnqueueReadBuffer(queue, result[0], 1, c_size_t(0), c_size_t(c.nbytes), c_void_p(c.ctypes.data), 0, None, None)
    np.testing.assert_allclose(c[-1], a[-1] @ b, rtol=1e-3, atol=1e-2)
    for buffer, _, _ in (left, right, result):
        cl.clReleaseMemObject(buffer)
    return statistics.median(samples)
