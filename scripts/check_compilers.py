"""Give every kernel to other vendors' compilers and validators, with no GPU.

    check_compilers.py CATALOG TOOLS [--other-chips]

CATALOG is the folder that the test `write_every_kernel` has filled, and TOOLS is the one that
`.ci/install` has. Any refusal fails. Registers and spills are reported. `--other-chips` asks only
AMD's and Intel's compilers, for the chips that are otherwise left out.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

SUPPORT = Path(__file__).resolve().parent.parent / "tests/compilers"

# Metal has no doubles.
CLANG = ["clang++-15", "-std=c++17", "-w", "-Xclang", "-cl-single-precision-constant"]

# The first of each list is the usual one.
AMD_CHIPS = ["gfx1100", "navi21", "vega10"]
INTEL_CHIPS = ["tgllp", "acm-g10"]


@dataclass
class Verdict:
    kernel: Path
    refusal: str | None = None
    figures: dict[str, int] = field(default_factory=dict)


def run(kernel: Path, command: list[str | Path], **variables: str) -> tuple[Verdict, str]:
    done = subprocess.run(
        command,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    refusal = f"exit status {done.returncode}: {done.stdout}" if done.returncode else None
    return Verdict(kernel, refusal), done.stdout


def validate_spirv(tools: Path, kernel: Path) -> Verdict:
    program = tools / "spirv-tools/bin/spirv-val"
    return run(kernel, [program, "--target-env", "vulkan1.2", kernel])[0]


def check_metal(header: Path, kernel: Path) -> Verdict:
    # Without address spaces, naga's two overloads of this function would be the same.
    name = "naga_atomic_compare_exchange_weak_explicit"
    overload = rf"template <typename A>\n\w+ {name}\(\s+threadgroup.*?\n}}"
    source = kernel.with_suffix(".cpp")
    source.write_text(re.sub(overload, "", kernel.read_text(), flags=re.DOTALL))
    return run(
        kernel, [*CLANG, "-fsyntax-only", "-isystem", SUPPORT, "-include-pch", header, source]
    )[0]


def compile_for_amd(program: Path, chip: str, kernel: Path) -> Verdict:
    verdict, output = run(
        kernel,
        [program, kernel, *kernel.with_suffix(".slots").read_text().split()],
        RADV_FORCE_FAMILY=chip,
        VK_DRIVER_FILES=str(next(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*"))),
        VK_INSTANCE_LAYERS="",
        MESA_SHADER_CACHE_DISABLE="true",
    )
    if not verdict.refusal:
        statistics = dict(re.findall(r"^(.+)=(\d+)$", output, re.MULTILINE))
        verdict.figures = {
            "registers": int(statistics["VGPRs"]),
            "spills": int(statistics["Spilled VGPRs"]),
        }
    return verdict


def compile_for_intel(tools: Path, chip: str, kernel: Path) -> Verdict:
    root = tools / "intel/usr"
    libraries = [
        root / "lib/x86_64-linux-gnu",
        root / "lib/x86_64-linux-gnu/intel-opencl",
        root / "lib",
    ]
    with tempfile.TemporaryDirectory() as folder:
        # It takes no spaces in a name.
        source = shutil.copy(kernel, Path(folder, "kernel.cl"))
        command: list[str | Path] = [root / "bin/ocloc", "compile", "-file", source]
        verdict, output = run(
            kernel,
            [*command, "-device", chip, "-out_dir", folder, "-options", "-cl-std=CL1.2"],
            LD_LIBRARY_PATH=os.pathsep.join(map(str, libraries)),
        )
    spilled = re.search(r"spilled around (\d+)", output)
    verdict.figures = {"spills": int(spilled[1]) if spilled else 0}
    return verdict


TINT_MESSAGES = """async code => {
    window.device ??= await navigator.gpu.requestAdapter()
        .then(adapter => adapter.requestDevice({ requiredFeatures: ["subgroups"] }));
    const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
    return messages
        .filter(message => message.type === "error")
        .map(({ lineNum, message }) => `${lineNum}: ${message}: ${code.split("\\n")[lineNum - 1]}`);
}"""


def check_with_tint(kernels: list[Path], scratch: Path) -> list[Verdict]:
    flags = [
        "--enable-unsafe-webgpu",
        "--disable-gpu",
        "--disable-dawn-features=allow_unsafe_apis",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
    ]
    blank = scratch / "blank.html"
    blank.write_text("<!doctype html>")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags, env={**variables}
        )
        page = browser.new_page()
        page.goto(blank.as_uri())
        if not page.evaluate(TINT_MESSAGES, "const mixed = 1 + 2 * 3 << 4;"):
            sys.exit("Tint accepts WGSL that it must refuse")
        messages = [page.evaluate(TINT_MESSAGES, kernel.read_text()) for kernel in kernels]
    return [
        Verdict(kernel, "\n".join(own) or None)
        for kernel, own in zip(kernels, messages, strict=True)
    ]


def report(judge: str, verdicts: list[Verdict], seconds: float) -> bool:
    """Prints the refusals, the spills and the most registers. Returns whether none is either."""
    refused = [verdict for verdict in verdicts if verdict.refusal]
    print(f"{judge}: {len(verdicts)} kernels, {len(refused)} refused, in {seconds:.0f} s")
    for verdict in refused[:20]:
        print(f"  REFUSED {verdict.kernel.name}: {(verdict.refusal or '')[:600]}")
    most = max((verdict.figures.get("registers", 0) for verdict in verdicts), default=0)
    for verdict in verdicts:
        if verdict.figures.get("spills") or verdict.figures.get("registers") == most:
            figures = ", ".join(f"{count} {name}" for name, count in verdict.figures.items())
            print(f"  {verdict.kernel.stem}: {figures}")
    sys.stdout.flush()
    return bool(verdicts) and not refused and not any(own.figures.get("spills") for own in verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--other-chips", action="store_true")
    arguments = parser.parse_args()
    catalog, tools = arguments.catalog, arguments.tools
    chips = slice(1, None) if arguments.other_chips else slice(1)

    def kernels(pattern: str) -> list[Path]:
        return sorted(catalog.glob(pattern))

    def each(judge: Callable[[Path], Verdict], files: list[Path]) -> list[Verdict]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(judge, files))

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        program, header = scratch / "vulkan_statistics", scratch / "metal_stdlib.pch"
        source = SUPPORT / "vulkan_statistics.cpp"
        subprocess.run(["g++", "-std=c++20", source, "-lvulkan", "-o", program], check=True)
        subprocess.run(
            [*CLANG, "-x", "c++-header", SUPPORT / "metal_stdlib", "-o", header], check=True
        )

        # Debian 12's RADV is older than cooperative matrices.
        for_amd = [path for path in kernels("amd/*.spv") if b"cooperative" not in path.read_bytes()]
        # These chips have no f64.
        for_intel = [
            path for path in kernels("intel/*.cl") if "typedef double" not in path.read_text()
        ]
        judges = {
            "spirv-val": partial(each, partial(validate_spirv, tools), kernels("*/*.spv")),
            "Tint": partial(check_with_tint, kernels("browser/*.wgsl"), scratch),
            "Metal's types": partial(each, partial(check_metal, header), kernels("apple/*.metal")),
        }
        if arguments.other_chips:
            judges.clear()
        for chip in AMD_CHIPS[chips]:
            judges[f"AMD {chip}"] = partial(each, partial(compile_for_amd, program, chip), for_amd)
        for chip in INTEL_CHIPS[chips]:
            judges[f"Intel {chip}"] = partial(
                each, partial(compile_for_intel, tools, chip), for_intel
            )

        failed = []
        for name, judge in judges.items():
            start = time.monotonic()
            if not report(name, judge(), time.monotonic() - start):
                failed.append(name)
    if failed:
        sys.exit(f"refused or spilled by {', '.join(failed)}")


if __name__ == "__main__":
    main()
