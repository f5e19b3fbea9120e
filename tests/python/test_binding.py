"""The package's table of C declarations agrees with the headers."""

import ctypes
import re
import subprocess
from pathlib import Path

from yoke import _native as native

INCLUDE = Path(__file__).parents[2] / "include"
LETTERS = {
    "bool": "b",
    "const char *": "c",
    "double": "d",
    "int64_t": "l",
    "size_t": "u",
    "uint64_t": "u",
    "void": "v",
    "yk_shape": "s",
    "yk_tensor": "t",
}


def letter(declaration):
    kind = re.sub(r"\w+$", "", declaration.strip()).strip()
    return LETTERS.get(kind, "p" if kind.endswith("*") else "i")


def test_each_function_has_the_signature_of_its_header():
    text = " ".join(path.read_text() for path in INCLUDE.glob("yoke/*.h"))
    declared = {
        name.split("yk_")[-1]: f"{letter(name)}:{''.join(map(letter, arguments.split(',')))}"
        for name, arguments in re.findall(r"^YK_API ([^(]*)\(([^)]*)\);", text, re.MULTILINE)
    }
    for letters, names in native.FUNCTIONS.items():
        for name in names.split():
            assert declared[name] == letters, name


def test_each_field_lies_where_the_compiler_puts_it():
    lines = ["#include <yoke/yoke.h>"]
    for name, struct in native.STRUCT_TYPES.items():
        for field, kind in (pair for pair in struct._fields_ if pair[0] != "_gap"):
            lines.append(
                f'_Static_assert(offsetof(yk_{name}, {field}) == {getattr(struct, field).offset}, "");'
            )
            lines.append(
                f'_Static_assert(sizeof(((yk_{name} *)0)->{field}) == {ctypes.sizeof(kind)}, "");'
            )
    subprocess.run(
        ["cc", "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"],
        input="\n".join(lines),
        text=True,
        check=True,
    )
