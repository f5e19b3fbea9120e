"""Writes tests/data/version1.checkpoint from docs/internals/formats.md, without the library.

Every release must open that file, so it never changes.
"""

import ctypes
from pathlib import Path
from struct import pack

F32, I32, BF16 = 0, 1, 2
ADAM, SGD = 1, 2
PARAMETER, GRADIENT, OPTIMIZER_STATE, KEPT = range(4)


def words(*numbers: int) -> bytes:
    return pack(f"<{len(numbers)}Q", *numbers)


def floats(*numbers: float) -> bytes:
    return pack(f"<{len(numbers)}f", *numbers)


def tensor(name: str, element_type: int, *shape: int) -> bytes:
    return name.encode() + b"\0" + words(element_type, len(shape), *shape)


def sealed(part: bytes) -> bytes:
    xxh64 = ctypes.CDLL("libxxhash.so.0").XXH64
    xxh64.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    xxh64.restype = ctypes.c_uint64
    return part + words(xxh64(part, len(part), 0))


ENTRIES = [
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


def main() -> None:
    seed, random_step, loss_scale, good_steps = 2**63 + 11, 5, 512.0, 1
    index = pack("<QQdQ", seed, random_step, loss_scale, good_steps) + words(0, 0)
    index += words(2) + pack("<QQd", ADAM, 3, -1) + pack("<QQd", SGD, 5, 0.25)
    index += words(len(ENTRIES)) + b"".join(entry for entry, _ in ENTRIES)
    index += b"\0"  # no placement
    extra = b"epoch 2"
    tensors = b"".join(elements for _, elements in ENTRIES)
    header = b"YOKECKPT" + words(1, len(index), len(extra), len(tensors))
    path = Path(__file__).parent.parent / "data" / "version1.checkpoint"
    path.write_bytes(sealed(header) + sealed(index + extra) + sealed(tensors))


if __name__ == "__main__":
    main()
