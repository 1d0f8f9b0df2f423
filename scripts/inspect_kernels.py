"""Check the machine code of the built-in kernels, compiled for sm_90.

    inspect_kernels.py ANYGPU NVRTC_LIBRARY NVDISASM

ANYGPU must reach the CUDA stand-in, which runs no kernel here, so that each job gets the kernel
that it would get on an H100. No kernel may spill, and each must meet what its row below asks.
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

INSTRUCTION = r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+ )?([A-Z][\w.]*)"


@dataclass
class Target:
    job: str
    kernel: str
    # How many loads from memory it must have in flight at once. Each load has 128 bits.
    loads: int
    # An instruction of its inner loop, and the least share of that loop that it makes up.
    arithmetic: str | None = None
    share: float = 0.0
    registers: int = 255
    # The plain product whose inner loop this one's may be only `MAX_OVERHEAD` times as long as.
    beside: str | None = None
    # An instruction that it must have.
    needs: str | None = None


MAX_OVERHEAD = 1.3
# What a division compiles to.
DIVISIONS = ("MUFU.RCP", "I2F.U32.RP", "I2F.RP", "CALL")


TARGETS = [
    Target("matmul f32 4096x4096x4096", "matmul_shared", 4, "FFMA", 0.85, registers=128),
    Target("matmul_nt f32 4096x4096x4096", "matmul_shared", 4, "FFMA", 0.8, registers=128),
    Target("linear_gelu f32 8192x768x3072", "matmul_shared", 4, "FFMA", 0.8, registers=128),
    Target("matmul f16 4096x4096x4096", "matmul_cooperative", 4, "HMMA", 0.3),
    Target("matmul_nt bf16 4096x4096x4096", "matmul_cooperative", 4, "HMMA", 0.3),
    Target("conv f16 64x28x28x128", "matmul_cooperative", 4, "HMMA", beside="matmul_nt bf16"),
    Target("conv f32 64x28x28x128", "matmul_shared", 4, "FFMA", beside="matmul_nt f32"),
    Target("attention f16 8x12x1024x64", "attention_cooperative", 2, needs="HMMA"),
    Target("attention bf16 8x12x1024x128", "attention_cooperative", 2, needs="HMMA"),
    Target("attention_gradient bf16 8x12x1024x64", "attention_gradient", 2, needs="HMMA"),
    Target("attention_gradient f16 8x12x1024x128", "attention_gradient", 2, needs="HMMA"),
    Target("softmax f16 1024x50257", "normalize", 2),
    Target("matmul f32 1x4096x4096", "matmul_thin", 4),
    Target("matmul_nt f16 1x4096x16384", "matmul_thin", 4),
    Target("matmul_nt f16 8x4096x16384", "matmul_thin", 4, "FFMA", 0.5),
    Target("matmul f16 8x4096x16384", "matmul_thin", 4, "FFMA", 0.5),
    Target("softmax f32 8192x8192", "normalize", 4),
    Target("softmax f16 262144x128", "normalize", 2, needs="SHFL"),
    Target("softmax f32 1024x16384", "normalize", 4),
    Target("softmax f32 2x1048576", "normalize", 4),
    Target("layer_norm f32 65536x768", "normalize", 4),
    Target("layer_norm f16 65536x768", "normalize", 2),
    Target("sum_rows f32 8192x8192", "reduce", 4, needs="SHFL"),
    Target("sum_rows f16 8192x8192", "reduce", 4),
    Target("sum_columns f32 8192x8192", "reduce", 4),
    Target("argmax f32 1024x50257", "reduce", 4),
    Target("transpose f32 8192x8192", "transpose", 4),
    Target("transpose f16 8192x8192", "transpose", 8),
]


# Users' kernels, in `tests/kernels`, and their bindings.
SUBGROUP_KERNELS = {"subgroup_sum": ["values", "total"], "subgroup_prefix_sum": ["data"]}


def sources(anygpu: Path, arguments: list[str], kernel: str, folder: Path) -> list[Path]:
    """The CUDA C of a kernel, in each form that a command uses."""
    settings = {
        "STAND_IN_DRY": "1",
        "STAND_IN_CARD": "90",
        "ANYGPU_CUBLAS": "off",
        "ANYGPU_DUMP": ".",
        "ANYGPU_CACHE": "cache",
    }
    command = [str(anygpu), *arguments, "--adapter", "cuda", "--strict"]
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=True, capture_output=True)
    return sorted(folder.glob(f"{kernel}-*.cu"))


def compile_cubin(library: Path, source: bytes) -> bytes:
    nvrtc, program, size = ctypes.CDLL(str(library)), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    options = (ctypes.c_char_p * 1)(b"--gpu-architecture=sm_90")
    if nvrtc.nvrtcCompileProgram(program, 1, options) != 0:
        sys.exit("a kernel does not compile")
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return cubin.raw


def opcodes(listing: str) -> Counter[str]:
    return Counter(re.findall(INSTRUCTION, listing))


def count(instructions: Counter[str], *stems: str) -> int:
    return sum(number for name, number in instructions.items() if name.startswith(stems))


def inner_loop(listing: str, arithmetic: str) -> Counter[str]:
    """Of the stretches from a label to a branch back to it, the one with the most arithmetic."""
    loops = [
        listing[start : branch.end()]
        for branch in re.finditer(r"BRA.*`\((\.L_x_\d+)\)", listing)
        if (start := listing.index(f"{branch[1]}:")) < branch.start()
    ]
    return max(map(opcodes, loops), key=lambda loop: count(loop, arithmetic))


def loads_in_flight(listing: str) -> int:
    """The most 128-bit loads that are issued before any of their results is used."""
    most, pending, loads = 0, set[int](), 0
    for name, operands in re.findall(INSTRUCTION + r"([^;]*);", listing):
        registers = [int(number) for number in re.findall(r"\bR(\d+)", operands)]
        if pending.intersection(registers) or name.startswith("BAR"):
            pending, loads = set(), 0
        if name.startswith("LDG") and ".128" in name:
            pending.update(range(registers[0], registers[0] + 4))
            loads += 1
            most = max(most, loads)
    return most


def faults(target: Target, source: str, listing: str, shares: dict[str, float]) -> Iterator[str]:
    """Prints a kernel's figures, and yields what is short of the target.

    `shares` has the share of arithmetic in the inner loops so far, by kind and dtype.
    """
    whole = opcodes(listing)
    registers = 1 + max(map(int, re.findall(r"\bR(\d+)", listing)))
    narrow = [name for name in whole if name.startswith("LDG") and ".128" not in name]
    in_flight = loads_in_flight(listing)
    figures = f"{target.job}: {registers} registers, {whole.total()} instructions"
    figures += f", {in_flight} loads in flight"
    if count(whole, "STL", "LDL"):
        yield "it spills"
    if registers > target.registers:
        yield f"it takes {registers} registers"
    if target.needs and not count(whole, target.needs):
        yield f"it has no {target.needs}"
    if count(whole, "ATOM", "RED."):
        yield "it stores with atomics"
    # A few numbers that a first launch left are no concern.
    if narrow and "summaries" not in source and "statistics" not in source:
        yield f"it has narrow loads: {narrow}"
    if in_flight < target.loads:
        yield f"it has only {in_flight} loads in flight"
    # That is the bias of an f16's exponent, which any conversion by integers has to add.
    if " f16 " in target.job and "0x38000000" in listing:
        yield "it converts f16 with integers"
    if target.arithmetic:
        loop = inner_loop(listing, target.arithmetic)
        share = count(loop, target.arithmetic) / loop.total()
        figures += f", {target.arithmetic} is {share:.1%} of its inner loop"
        shares.setdefault(target.job.rsplit(" ", 1)[0], share)
        if target.beside:
            figures += f", which is {shares[target.beside] / share:.2f} times the plain one"
            if count(loop, *DIVISIONS):
                yield "its inner loop divides"
        if share < (shares[target.beside] / MAX_OVERHEAD if target.beside else target.share):
            yield f"its inner loop is {loop.most_common(12)}"
        if any(name.startswith("LDS.") and ".128" not in name for name in loop) or loop["LDS"]:
            yield "its inner loop has narrow loads from shared memory"
    print(figures)


def subgroup_faults(kernel: str, listing: str) -> Iterator[str]:
    whole = opcodes(listing)
    print(f"{kernel}: {whole.total()} instructions, {count(whole, 'SHFL')} SHFL")
    if count(whole, "STL", "LDL"):
        yield "it spills"
    if not count(whole, "SHFL"):
        yield "it has no SHFL"


def main() -> None:
    anygpu, nvrtc, disassembler = (Path(argument).resolve() for argument in sys.argv[1:])

    def listings(arguments: list[str], kernel: str) -> Iterator[tuple[str, str]]:
        """Each form's source and machine code."""
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "zeros.npy"), np.zeros(256, np.uint32))
            paths = sources(anygpu, arguments, kernel, Path(folder))
            if not paths:
                sys.exit(f"{arguments} did not use {kernel}")
            for path in paths:
                cubin = path.with_suffix(".cubin")
                cubin.write_bytes(compile_cubin(nvrtc, path.read_bytes()))
                yield path.read_text(), subprocess.check_output([disassembler, cubin], text=True)

    found, shares = [], dict[str, float]()
    for target in TARGETS:
        for source, listing in listings(["bench", "--full", "--job", target.job], target.kernel):
            own = faults(target, source, listing, shares)
            found += [f"{target.job}: {fault}" for fault in own]
    for kernel, names in SUBGROUP_KERNELS.items():
        path = Path(__file__).resolve().parent.parent / "tests/kernels" / f"{kernel}.wgsl"
        bindings = [f"--bind={name}=zeros.npy" for name in names]
        for _, listing in listings(["run", str(path), "--workgroups=1", *bindings], kernel):
            found += [f"{kernel}: {fault}" for fault in subgroup_faults(kernel, listing)]
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
