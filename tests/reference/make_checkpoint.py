"""Writes tests/data/version*.checkpoint from docs/internals/formats.md, without the library.

Every release must open those files, so they never change.
"""

import ctypes
from pathlib import Path
from struct import pack

F32, I32, BF16 = 0, 1, 2
ADAM, SGD = 1, 2
PARAMETER, GRADIENT, OPTIMIZER_STATE, KEPT, STORED, BASE = range(6)
AS_F32, AS_F16, AS_BF16, AS_NF4 = range(1, 5)


def words(*numbers: int) -> bytes:
    return pack(f"<{len(numbers)}Q", *numbers)


def floats(*numbers: float) -> bytes:
    return pack(f"<{len(numbers)}f", *numbers)


def tensor(name: str, element_type: int, *shape: int) -> bytes:
    return name.encode() + b"\0" + words(element_type, len(shape), *shape)


def hashed(part: bytes) -> bytes:
    xxh64 = ctypes.CDLL("libxxhash.so.0").XXH64
    xxh64.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    xxh64.restype = ctypes.c_uint64
    return words(xxh64(part, len(part), 0))


def sealed(part: bytes) -> bytes:
    return part + hashed(part)


VERSION_1 = [
    (words(PARAMETER) + tensor("a.weight", F32, 2) + words(1), floats(1, -2)),
    (words(GRADIENT), floats(0.5, 4)),
    (words(OPTIMIZER_STATE, 0, 0, 3), floats(0.25, -1)),
    (words(OPTIMIZER_STATE, 0, 1, 3), floats(0.125, 2)),
    (words(PARAMETER) + tensor("b.weight", F32, 1, 2) + words(1), floats(3, 4)),
    (words(OPTIMIZER_STATE, 1, 0, 5), floats(8, -8)),
    (words(PARAMETER) + tensor("count", I32) + words(0), pack("<i", -7)),
    (words(KEPT) + tensor("state", F32, 3, 2) + words(1, 3), floats(1, 4, 2, 5, 3, 6)),
    (words(KEPT) + tensor("half", BF16, 1) + words(0, 0), pack("<H", 0x4040)),
]

VERSION_2 = [
    (words(PARAMETER) + tensor("w", F32, 1) + words(1), floats(1)),
    (words(OPTIMIZER_STATE, 0, 0, 1), floats(3)),
    (words(OPTIMIZER_STATE, 0, 1, 1), floats(9)),
    (words(OPTIMIZER_STATE, 0, 2, 1), floats(64)),
]

# The levels 0, 7 and 15 of NF4 are -1, 0 and 1. The base is -3 and 0.5 in bf16.
NF4_BLOCK = floats(2.5) + bytes([0xF0, 0x07] + [0x77] * 30)
BASE_HASH = hashed(pack("<2H", 0xC040, 0x3F00))
VERSION_3 = [
    *VERSION_2,
    (words(STORED) + tensor("f32", F32, 1, 1) + words(1, AS_F32), floats(0.1)),
    (
        words(STORED) + tensor("f16", F32, 1, 1) + words(1, AS_F16),
        pack("<e", 1 + 2**-10),
    ),
    (words(STORED) + tensor("bf16", F32, 1, 1) + words(1, AS_BF16), pack("<H", 0x4780)),
    (words(STORED) + tensor("nf4", F32, 2, 2) + words(1, AS_NF4), NF4_BLOCK),
    (words(BASE) + tensor("base", F32, 1, 2) + words(1, AS_BF16) + BASE_HASH, b""),
]


def write(
    version: int, optimizers: list[bytes], entries: list[tuple[bytes, bytes]]
) -> None:
    seed, random_step, loss_scale, good_steps = 2**63 + 11, 5, 512.0, 1
    index = pack("<QQdQ", seed, random_step, loss_scale, good_steps) + words(0, 0)
    index += words(len(optimizers)) + b"".join(optimizers)
    index += words(len(entries)) + b"".join(entry for entry, _ in entries)
    index += b"\0"  # no placement
    extra = b"epoch 2"
    tensors = b"".join(elements for _, elements in entries)
    header = b"YOKECKPT" + words(version, len(index), len(extra), len(tensors))
    path = Path(__file__).parent.parent / "data" / f"version{version}.checkpoint"
    path.write_bytes(sealed(header) + sealed(index + extra) + sealed(tensors))


def main() -> None:
    write(1, [pack("<QQd", ADAM, 3, -1), pack("<QQd", SGD, 5, 0.25)], VERSION_1)
    write(2, [pack("<QQd", ADAM, 1, -1)], VERSION_2)
    write(3, [pack("<QQd", ADAM, 1, -1)], VERSION_3)


if __name__ == "__main__":
    main()
