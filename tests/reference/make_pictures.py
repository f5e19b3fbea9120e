"""Writes tests/data/pictures.safetensors: picture files, and what they should give.

`file/NAME` is a file's bytes, `pixels/NAME` is Pillow's reading of it as U8 [3, H, W],
and `transform/NAME` is torchvision's result for the file rgb.png.
"""

import struct
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import save_file
from torch import Tensor
from torchvision import transforms

HEIGHT, WIDTH = 13, 22
ORIENTATION_TAG = 0x0112
# Each pass of Adam7: its first row and column, and its steps down and across.
PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)]
PASSES += [(2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def noise(channels: int, bits: int = 8) -> Any:
    values = np.random.default_rng(channels).integers(
        1 << bits, size=(HEIGHT, WIDTH, channels)
    )
    return values.astype(f">u{bits // 8}")


def drawn(mode: str) -> Any:
    return Image.frombytes(mode, (WIDTH, HEIGHT), noise(len(mode)).tobytes())


def encoded(picture: Any, kind: str, **options: Any) -> bytes:
    buffer = BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def chunk(kind: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(kind + data)
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)


def png(width: int, height: int, bits: int, kind: int, lace: int, rows: bytes) -> bytes:
    header = struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, lace)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)


def raw_png(channels: int, bits: int, interlaced: bool = False) -> bytes:
    """For the kinds that Pillow reads but does not write."""
    values = noise(channels, bits)
    passes = PASSES if interlaced else [(0, 0, 1, 1)]
    rows = b"".join(
        b"\0" + row.tobytes()
        for top, left, down, across in passes
        for row in values[top::down, left::across]
    )
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    return png(WIDTH, HEIGHT, bits, kind, interlaced, rows)


def as_ycck(cmyk: bytes) -> bytes:
    """Changes the colour transform that Adobe's marker declares."""
    place = cmyk.index(b"Adobe") + 11
    return cmyk[:place] + b"\2" + cmyk[place + 1 :]


def with_size(jpeg: bytes, side: int) -> bytes:
    place = jpeg.index(b"\xff\xc2") + 5
    return jpeg[:place] + struct.pack(">HH", side, side) + jpeg[place + 4 :]


def exif(orientation: int) -> Any:
    tags = Image.Exif()
    tags.endian = "<" if orientation % 2 else ">"
    tags[0x010F] = "a maker"
    tags[ORIENTATION_TAG] = orientation
    return tags


def readable_files() -> dict[str, bytes]:
    rgb = drawn("RGB")
    cmyk = encoded(drawn("CMYK"), "JPEG")
    files = {
        "rgb.png": encoded(rgb, "PNG"),
        "rgba.png": encoded(drawn("RGBA"), "PNG"),
        "grey.png": encoded(drawn("L"), "PNG"),
        "grey_alpha.png": encoded(drawn("LA"), "PNG"),
        "one_bit.png": encoded(drawn("L").convert("1"), "PNG"),
        "palette.png": encoded(rgb.quantize(200), "PNG", transparency=3),
        "small_palette.png": encoded(rgb.quantize(9), "PNG", bits=4),
        "keyed.png": encoded(rgb, "PNG", transparency=rgb.getpixel((0, 0))),
        "interlaced.png": raw_png(3, 8, interlaced=True),
        "deep_grey.png": raw_png(1, 16),
        "deep_rgb.png": raw_png(3, 16),
        "deep_interlaced_rgba.png": raw_png(4, 16, interlaced=True),
        "turned.png": encoded(rgb, "PNG", exif=exif(6)),
        "png_inside.jpg": encoded(rgb, "PNG"),
        "rgb.jpg": encoded(rgb, "JPEG"),
        "trailer.jpg": encoded(rgb, "JPEG") + b"a phone's film clip",
        "full_colour.jpg": encoded(rgb, "JPEG", subsampling=0),
        "progressive.jpg": encoded(rgb, "JPEG", progressive=True),
        "grey.jpg": encoded(drawn("L"), "JPEG"),
        "cmyk.jpg": cmyk,
        "ycck.jpg": as_ycck(cmyk),
    }
    for orientation in range(10):
        files[f"turned_{orientation}.jpg"] = encoded(
            rgb.crop((0, 0, 7, 4)), "JPEG", exif=exif(orientation), optimize=True
        )
    return files


def other_files() -> dict[str, bytes]:
    progressive = encoded(drawn("RGB"), "JPEG", progressive=True)
    flat = encoded(Image.new("L", (8, 8)), "JPEG", progressive=True)
    last_scan = flat[flat.rindex(b"\xff\xda") : -2]
    files = {
        "vast.jpg": with_size(progressive, 60000),
        "vast.png": png(12000, 12000, 8, 2, 0, b""),
        "long.png": png(2_000_000, 1, 8, 2, 0, b""),
        "scans.jpg": flat[:-2] + 200 * last_scan + flat[-2:],
        "photograph.png": encoded(Image.new("1", (600, 400)), "PNG"),
    }
    for colour in ("red", "lime", "blue"):
        files[f"{colour}.png"] = encoded(Image.new("RGB", (5, 4), colour), "PNG")
    return files


def pixels(name: str, data: bytes) -> Tensor:
    if name == "deep_grey.png":  # Pillow's conversion would clip it at 255.
        values = (noise(1, 16) >> 8).astype("u1").repeat(3, axis=2)
    else:
        upright = ImageOps.exif_transpose(Image.open(BytesIO(data)))
        values = np.array(upright.convert("RGBA").convert("RGB"))
    return torch.from_numpy(values).permute(2, 0, 1).contiguous()


def transformed() -> dict[str, Tensor]:
    tensor, crop = transforms.ToTensor(), transforms.CenterCrop
    resize = transforms.Resize
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    steps: dict[str, list[Callable[[Any], Any]]] = {
        "smaller": [tensor, resize(5), crop(5)],
        "larger": [tensor, resize(17), crop(17)],
        "cropped": [tensor, resize(9), crop((6, 4)), normalise],
        "wide": [tensor, resize((6, 11)), crop((4, 11))],
        "grey": [transforms.Grayscale(), tensor],
        "pillow": [resize(5), crop(5), tensor],
    }
    return {
        name: transforms.Compose(each)(drawn("RGB")).contiguous()
        for name, each in steps.items()
    }


def main() -> None:
    readable = readable_files()
    tensors = {f"pixels/{name}": pixels(name, data) for name, data in readable.items()}
    for name, data in (readable | other_files()).items():
        tensors[f"file/{name}"] = torch.tensor(list(data), dtype=torch.uint8)
    for name, result in transformed().items():
        tensors[f"transform/{name}"] = result
    save_file(tensors, Path(__file__).parent.parent / "data" / "pictures.safetensors")


if __name__ == "__main__":
    main()
