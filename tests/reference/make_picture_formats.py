"""Writes tests/data/picture_formats.safetensors, and the seeds of the fuzz target.

`file/NAME` is a file's bytes, and `pixels/NAME` is Pillow's reading of it as U8
[H, W, 3]. It needs Pillow, NumPy and safetensors, but not PyTorch.
"""

import struct
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from safetensors.numpy import save_file

HEIGHT, WIDTH = 9, 7
TESTS = Path(__file__).parent.parent


def noise(channels: int, limit: int = 256) -> Any:
    return np.random.default_rng(channels).integers(
        limit, size=(HEIGHT, WIDTH, channels)
    )


def drawn(mode: str) -> Any:
    if mode == "1":
        return drawn("L").convert("1")
    if mode == "P":
        return drawn("RGB").quantize(20)
    values = noise(Image.getmodebands(mode)).astype("u1")
    return Image.frombytes(mode, (WIDTH, HEIGHT), values.tobytes())


def encoded(picture: Any, kind: str, **options: Any) -> bytes:
    buffer = BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def patched(data: bytes, place: int, layout: str, *values: int) -> bytes:
    result = bytearray(data)
    struct.pack_into(layout, result, place, *values)
    return bytes(result)


def turned(orientation: int) -> Any:
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def tiff(order: str, tags: dict[int, list[int]], parts: list[bytes]) -> bytes:
    """For the kinds that Pillow reads but does not write. The directory is first."""
    tags = {256: [WIDTH], 257: [HEIGHT], 259: [1]} | tags
    offsets, lengths = (324, 325) if 322 in tags else (273, 279)
    tags[offsets] = [256 + i * len(parts[0]) for i in range(len(parts))]
    tags[lengths] = [len(part) for part in parts]
    front = struct.pack(order + "HHIH", 0x4949 if order == "<" else 0x4D4D, 42, 8, 0)
    front = patched(front, 8, order + "H", len(tags))
    lists = b""
    for tag, values in sorted(tags.items()):
        packed = struct.pack(f"{order}{len(values)}H", *values).ljust(4, b"\0")
        if len(packed) > 4:
            packed, lists = struct.pack(order + "I", 200 + len(lists)), lists + packed
        front += struct.pack(order + "HHI", tag, 3, len(values)) + packed
    return (front.ljust(200, b"\0") + lists).ljust(256, b"\0") + b"".join(parts)


def bmp(header: bytes, table: bytes, rows: bytes) -> bytes:
    offset = 14 + len(header) + len(table)
    start = b"BM" + struct.pack("<III", offset + len(rows), 0, offset)
    return start + header + table + rows


def bmp_header(length: int, bits: int, compression: int, *masks: int) -> bytes:
    fields = struct.pack("<IiiHHI20x", length, WIDTH, HEIGHT, 1, bits, compression)
    return (fields + struct.pack(f"<{len(masks)}I", *masks)).ljust(length, b"\0")


def netpbm(kind: int, largest: int) -> bytes:
    values = noise(3 if kind in (3, 6) else 1, largest + 1)
    header = f"P{kind}\n# a comment\n{WIDTH} {HEIGHT}\n"
    header += "" if kind == 1 else f"{largest}\n"
    if kind <= 3:
        return (header + " ".join(map(str, values.flat)) + "\n").encode()
    raster: bytes = values.astype(">u2" if largest > 255 else "u1").tobytes()
    return header.encode() + raster


def webp_files() -> dict[str, bytes]:
    rgb = drawn("RGB")
    frames = {"save_all": True, "append_images": [drawn("L")]}
    return {
        "lossy.webp": encoded(rgb, "WEBP"),
        "lossless.webp": encoded(rgb, "WEBP", lossless=True),
        "alpha.webp": encoded(drawn("RGBA"), "WEBP"),
        "lossless_alpha.webp": encoded(drawn("RGBA"), "WEBP", lossless=True),
        "animated.webp": encoded(rgb, "WEBP", **frames),
        "turned.webp": encoded(rgb, "WEBP", exif=turned(6)),
    }


def gif_files() -> dict[str, bytes]:
    palette = drawn("P")
    plain = encoded(palette, "GIF")
    keyed = encoded(palette, "GIF", transparency=3, comment="words")
    frame = keyed.index(b",\0\0\0\0")
    return {
        "palette.gif": plain,
        "grey.gif": encoded(drawn("L"), "GIF"),
        "keyed.gif": keyed,
        "interlaced.gif": encoded(palette.resize((16, 19)), "GIF", interlace=True),
        "animated.gif": encoded(
            palette, "GIF", save_all=True, append_images=[drawn("L")]
        ),
        "local_palette.gif": encoded(palette, "GIF", include_color_table=True),
        "small_frame.gif": patched(plain, 6, "<HH", WIDTH + 2, HEIGHT + 1),
        "shifted_frame.gif": patched(keyed, frame + 1, "<HH", 2, 1),
    }


def tiff_files() -> dict[str, bytes]:
    rgb = drawn("RGB")
    modes = ("1", "L", "LA", "P", "RGB", "RGBA", "RGBX", "CMYK")
    files = {f"{mode}.tif": encoded(drawn(mode), "TIFF") for mode in modes}
    for method in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"):
        files[f"{method}.tif"] = encoded(rgb, "TIFF", compression=method)
    for orientation in (3, 6, 7):
        files[f"turned_{orientation}.tif"] = encoded(
            rgb, "TIFF", exif=turned(orientation), compression="tiff_lzw"
        )
    colour = {258: [8] * 3, 262: [2], 277: [3]}
    values = noise(3).astype("u1")
    tile = np.pad(values, ((0, 16 - HEIGHT), (0, 16 - WIDTH), (0, 0)))
    planes = [values[..., channel].tobytes() for channel in range(3)]
    alpha = {258: [8] * 4, 262: [2], 277: [4], 338: [1]}
    return files | {
        "ycbcr.tif": encoded(rgb.convert("YCbCr"), "TIFF", compression="jpeg"),
        "fax.tif": encoded(drawn("1"), "TIFF", compression="group4"),
        "big.tif": encoded(rgb, "TIFF", big_tiff=True),
        "pages.tif": encoded(rgb, "TIFF", save_all=True, append_images=[drawn("L")]),
        "tiled.tif": tiff("<", colour | {322: [16], 323: [16]}, [tile.tobytes()]),
        "planes.tif": tiff(">", colour | {284: [2]}, planes),
        "negative.tif": tiff("<", {258: [8], 262: [0]}, planes[:1]),
        "premultiplied.tif": tiff("<", alpha, [drawn("RGBA").tobytes()]),
        "deep.tif": tiff(
            ">", colour | {258: [16] * 3}, [noise(3, 65536).astype(">u2").tobytes()]
        ),
        "deep_grey.tif": tiff(
            "<", {258: [16], 262: [1]}, [noise(1, 65536).astype("<u2").tobytes()]
        ),
    }


def bmp_files() -> dict[str, bytes]:
    modes = ("1", "L", "P", "RGB", "RGBA")
    masks = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    nibbles = noise(4)[:, 0].astype("u1").tobytes()
    os2_header = struct.pack("<IHHHH", 12, WIDTH, HEIGHT, 1, 4)
    rgba = drawn("RGBA").tobytes()
    return {f"{mode}.bmp": encoded(drawn(mode), "BMP") for mode in modes} | {
        "top_down.bmp": patched(encoded(drawn("RGB"), "BMP"), 22, "<i", -HEIGHT),
        "masks.bmp": bmp(bmp_header(124, 32, 3, *masks), b"", rgba),
        "short_masks.bmp": bmp(bmp_header(56, 32, 3, *masks), b"", rgba),
        "gap.bmp": bmp(bmp_header(40, 32, 0), b"unused", rgba),
        "os2.bmp": bmp(os2_header, bytes(range(48)), nibbles),
        "nibbles.bmp": bmp(bmp_header(40, 4, 0), bytes(range(0, 256, 4)), nibbles),
    }


def netpbm_files() -> dict[str, bytes]:
    return {
        "raw.ppm": netpbm(6, 255),
        "raw.pgm": netpbm(5, 255),
        "raw.pbm": encoded(drawn("1"), "PPM"),
        "plain.ppm": netpbm(3, 255),
        "plain.pgm": netpbm(2, 156),
        "unended.pgm": netpbm(2, 255).rstrip(),
        "plain.pbm": netpbm(1, 1),
        "shallow.ppm": netpbm(6, 30),
        "deep.ppm": netpbm(6, 65535),
        "deep_grey.pgm": netpbm(5, 4095),
    }


def damaged_files() -> dict[str, bytes]:
    """Damage that Pillow reads past."""
    larger = drawn("RGB").resize((24, 20))
    whole = encoded(larger, "JPEG", optimize=True)
    progressive = encoded(larger, "JPEG", progressive=True)
    png = encoded(drawn("RGB"), "PNG")
    restarts = encoded(larger, "JPEG", optimize=True, restart_marker_blocks=1)
    return {
        "short_scan.jpg": whole[:-12] + whole[-2:],
        "short_progressive.jpg": progressive[:-12] + progressive[-2:],
        "wrong_code.jpg": whole[:-40] + b"\xff\0" * 4 + whole[-32:],
        "unended.gif": encoded(drawn("P"), "GIF")[:-2],
        "wrong_checksum.png": png[:-16] + bytes(4) + png[-12:],
        "lost_restart.jpg": restarts.replace(b"\xff\xd1", b""),
    }


def refused_files() -> dict[str, bytes]:
    side = 12000
    canvas = (side - 1).to_bytes(3, "little") * 2
    animated = webp_files()["animated.webp"]
    rows = (bytes([WIDTH, 1]) + b"\0\0") * HEIGHT + b"\0\1"
    return {
        "vast.webp": animated[:24] + canvas + animated[30:],
        "vast.gif": patched(gif_files()["palette.gif"], 6, "<HH", side, side),
        "vast.tif": tiff("<", {256: [side], 257: [side], 262: [1]}, [b"\0"]),
        "vast_tile.tif": tiff(
            "<", {258: [8], 262: [1], 322: [65520], 323: [65520]}, [b"\0"]
        ),
        "vast.bmp": patched(bmp_files()["RGB.bmp"], 18, "<ii", side, side),
        "vast.ppm": f"P6 {side} {side} 255\n".encode(),
        "floats.tif": encoded(drawn("L").convert("F"), "TIFF"),
        "run_length.bmp": bmp(bmp_header(40, 8, 1), bytes(1024), rows),
    }


def pixels(name: str, data: bytes) -> Any:
    upright = ImageOps.exif_transpose(Image.open(BytesIO(data)))
    if name.startswith("deep_grey"):  # Pillow's conversion would clip it at 255.
        return (np.array(upright)[..., None] >> 8).astype("u1").repeat(3, axis=2)
    return np.array(upright.convert("RGB"))


def main() -> None:
    readable = webp_files() | gif_files() | tiff_files() | bmp_files()
    readable |= netpbm_files() | damaged_files()
    tensors = {f"pixels/{name}": pixels(name, data) for name, data in readable.items()}
    for name, data in (readable | refused_files()).items():
        tensors[f"file/{name}"] = np.frombuffer(data, "u1")
    save_file(tensors, TESTS / "data" / "picture_formats.safetensors")

    seeds = TESTS / "fuzz" / "seeds" / "picture"
    seeds.mkdir(exist_ok=True)
    names = "turned.webp animated.webp keyed.gif turned_6.tif tiled.tif P.bmp"
    for name in f"{names} masks.bmp plain.pgm deep.ppm short_scan.jpg".split():
        (seeds / name).write_bytes(readable[name])
    (seeds / "turned.png").write_bytes(encoded(drawn("P"), "PNG", exif=turned(6)))


if __name__ == "__main__":
    main()
