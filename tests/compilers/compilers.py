"""Runs AMD's and Intel's compilers, which need no GPU, and reads their figures."""

import json
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from assembly import AMD, INTEL, Mix, main_loop

RADV_FAMILIES = {
    "polaris": "polaris10",
    "vega": "vega20",
    "rdna1": "navi10",
    "rdna2": "navi21",
    "rdna3": "gfx1100",
}
OCLOC_DEVICES = ("tgllp", "dg2")
TARGETS = (*RADV_FAMILIES, *OCLOC_DEVICES)
RADV_MANIFEST = f"/usr/share/vulkan/icd.d/radeon_icd.{platform.machine()}.json"


class ReportError(Exception):
    """A program is missing, or has failed."""


@dataclass(frozen=True)
class Figures:
    registers: int  # 32-bit vector registers of one invocation
    # An invocation's bytes in memory that should be in registers: spills, and arrays that the
    # compiler has moved there.
    spilled_bytes: int
    spilled_scalars: (
        int  # AMD's scalar registers, which go to lanes of vector registers
    )
    shared_bytes: int
    lanes: int  # of a subgroup
    subgroups: int | None  # that fit a SIMD. Intel's compiler does not say.
    instructions: int
    mix: Mix
    assembly: str

    def spills(self) -> list[str]:
        found = []
        if self.spilled_bytes:
            found.append(f"spills {self.spilled_bytes} bytes an invocation")
        if self.spilled_scalars:
            found.append(f"spills {self.spilled_scalars} scalar registers")
        return found


@dataclass(frozen=True)
class MatrixTools:
    """Compilers that know cooperative matrices, which Debian 12's do not."""

    amd_compiler: Path
    glslc: Path
    radv: Path  # the folder with libvulkan_radeon.so, and the libdrm that it needs

    @staticmethod
    def of_build(build: Path) -> "MatrixTools":
        """Where scripts/compilers puts them, unless a variable names others."""
        libraries = build / f"radv/usr/lib/{platform.machine()}-linux-gnu"
        return MatrixTools(
            build / "tests/compilers/amd_compiler",
            Path(os.environ.get("YOKE_GLSLC", build / "shaderc/bin/glslc")),
            Path(os.environ.get("YOKE_MATRIX_RADV", libraries)).absolute(),
        )


def run(
    command: list[str], given: str = "", folder: str = ".", **variables: str
) -> str:
    try:
        done = subprocess.run(
            command,
            check=False,
            input=given,
            cwd=folder,
            capture_output=True,
            text=True,
            env=os.environ | variables,
        )
    except OSError as error:
        remedy = (
            "install intel-opencl-icd"
            if command[0] == "ocloc"
            else "run scripts/compilers"
        )
        raise ReportError(
            f"{command[0]} does not start ({error.strerror}): {remedy}"
        ) from error
    if done.returncode != 0:
        raise ReportError(f"{command[0]} failed:\n{done.stderr or done.stdout}")
    return done.stdout


def read_amd(line: str, subgroup_size: int) -> Figures:
    facts = json.loads(line)
    lanes = subgroup_size or 64  # RADV's default for compute on every family
    return Figures(
        registers=facts["VGPRs"],
        spilled_bytes=max(4 * facts["Spilled VGPRs"], facts["Scratch size"] // lanes),
        spilled_scalars=facts["Spilled SGPRs"],
        shared_bytes=facts["LDS size"],
        lanes=lanes,
        subgroups=facts["Subgroups per SIMD"],
        instructions=facts["Instructions"],
        mix=main_loop(facts["Assembly"], AMD),
        assembly=facts["Assembly"],
    )


def run_radv(
    program: Path, kernels: dict[Path, int], **variables: str
) -> list[Figures]:
    """Each file has the size that its subgroups are pinned to, or 0."""
    output = run(
        [str(program)],
        "".join(f"{size} {path}\n" for path, size in kernels.items()),
        VK_INSTANCE_LAYERS="",
        RADV_DEBUG="nocache",
        RADV_PERFTEST="",
        **variables,
    )
    return list(map(read_amd, output.splitlines(), kernels.values()))


def write_sources(sources: Iterable[str], folder: Path) -> list[Path]:
    paths = []
    for i, source in enumerate(sources):
        paths.append(folder / f"{i}.comp")
        paths[-1].write_text(source)
    return paths


def compile_amd(
    programs: Path, target: str, sources: list[str], folder: Path
) -> list[Figures]:
    return run_radv(
        programs / "amd_compiler",
        dict.fromkeys(write_sources(sources, folder), 0),
        VK_DRIVER_FILES=os.environ.get("YOKE_RADV_MANIFEST", RADV_MANIFEST),
        RADV_FORCE_FAMILY=RADV_FAMILIES[target],
    )


def compile_matrices(tools: MatrixTools, sources: dict[str, int]) -> dict[str, Figures]:
    """For RDNA 3. Each source has the size that its subgroups are pinned to, or 0."""
    driver = tools.radv / "libvulkan_radeon.so"
    if not driver.exists():
        raise ReportError(f"there is no {driver}: run scripts/compilers matrices")
    with tempfile.TemporaryDirectory(prefix="yoke-compilers-") as name:
        paths = write_sources(sources, Path(name))
        # As the library compiles them: for Vulkan 1.1, and unoptimised.
        glslc = [str(tools.glslc.absolute()), "--target-env=vulkan1.1", "-c"]
        run([*glslc, *map(str, paths)], folder=name)
        manifest = Path(name, "radv.json")
        about = {"library_path": str(driver), "api_version": "1.3.0"}
        manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": about}))
        found = run_radv(
            tools.amd_compiler,
            {Path(f"{p}.spv"): s for p, s in zip(paths, sources.values(), strict=True)},
            VK_DRIVER_FILES=str(manifest),
            LD_LIBRARY_PATH=str(tools.radv),
            RADV_FORCE_FAMILY="navi31",
        )
    return dict(zip(sources, found, strict=True))


def number_after(words: str, text: str) -> int:
    """IGC leaves out what is zero."""
    found = re.search(words + r"\s*(\d+)", text)
    return int(found[1]) if found else 0


def read_intel(folder: Path) -> Figures:
    """IGC dumps every attempt. The one that counts is the one whose code is in the binary."""
    binary = next(folder.glob("*.bin")).read_bytes()
    chosen = next(
        (dump for dump in folder.glob("*.dat") if dump.read_bytes() in binary), None
    )
    if chosen is None:
        raise ReportError("this ocloc dumps no assembly for its binary")
    assembly = chosen.with_suffix(".asm").read_text()
    tokens = next(folder.glob("*.cos")).read_text()
    lanes = number_after("_simd", chosen.name)
    code = re.sub(r"//.*", "", assembly)
    # A range such as r20:8 names its first register and their number.
    rows = {
        int(first) + i
        for first, count in re.findall(r"\br(\d+)(?::(\d+))?", code)
        for i in range(int(count or lanes // 8))
    }
    return Figures(
        registers=len(rows & set(range(128))) * 8 // lanes,
        # The scratch space holds spills and some arrays, and private memory the others.
        spilled_bytes=number_after("PerThreadScratchSpace =", tokens) // lanes
        + number_after("PerThreadPrivateMemorySize=", tokens),
        spilled_scalars=0,
        shared_bytes=number_after("TotalInlineLocalMemorySize =", tokens),
        lanes=lanes,
        subgroups=None,
        instructions=number_after(r"//\.instCount", assembly),
        mix=main_loop(code, INTEL),
        assembly=assembly,
    )


def compile_intel(target: str, source: str, folder: Path) -> Figures:
    folder.mkdir()
    (folder / "kernel.cl").write_text(source)
    command = [
        "ocloc",
        "compile",
        "-file",
        str(folder / "kernel.cl"),
        "-device",
        target,
    ]
    run(
        [*command, "-options", "-cl-std=CL1.2 -w", "-out_dir", str(folder)],
        IGC_ShaderDumpEnable="1",
        IGC_DumpToCustomDir=str(folder),
    )
    return read_intel(folder)


def language_of(target: str) -> str:
    return "glsl" if target in RADV_FAMILIES else "opencl"


def compile_all(programs: Path, target: str, sources: list[str]) -> list[Figures]:
    """`programs` is the folder of amd_compiler. The sources are in the target's language."""
    with tempfile.TemporaryDirectory(prefix="yoke-compilers-") as name:
        folder = Path(name)
        if target in RADV_FAMILIES:
            return compile_amd(programs, target, sources, folder)
        return [
            compile_intel(target, text, folder / str(i))
            for i, text in enumerate(sources)
        ]
