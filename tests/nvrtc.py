"""Compiles CUDA source for a real GPU, with no GPU or driver."""

import re
from pathlib import Path

from snn.backends.cuda_code import OPTIONS


def compile_for(source, architecture):
    """What the compiler reports: registers, bytes of shared memory, of stack and of spills."""
    import nvidia
    from cuda.bindings import nvrtc

    include = next(path for root in nvidia.__path__ for path in Path(root).glob("cu13/include"))
    options = [
        *OPTIONS,
        "-ftz=true",  # CuPy adds these two
        "--device-as-default-execution-space",
        f"-arch={architecture}",
        f"-I{include}",
        f"-I{include}/cccl",
        "--ptxas-options=-v",
    ]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    names = {"registers": "registers", "shared": "bytes smem", "stack": "bytes stack", "spills": "bytes spill stores"}
    return {name: max(map(int, re.findall(rf"(\d+) {text}", log.decode())), default=0) for name, text in names.items()}
