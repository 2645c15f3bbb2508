"""Writers of synthetic instrument files, independent of the readers."""

import struct

import numpy as np

WAVELENGTHS = np.arange(350.0, 2501)
REFLECTANCE = 0.1 + (WAVELENGTHS - 350) / 8192
WAVENUMBERS = np.linspace(3000, 4000, len(WAVELENGTHS))
ABSORBANCE = -np.log10(REFLECTANCE)
OMNIC_ABSORBANCE, OMNIC_TRANSMITTANCE, OMNIC_SINGLE_BEAM = 17, 16, 15
OPUS_ABSORBANCE, OPUS_TRANSMITTANCE, OPUS_SINGLE_CHANNEL = 0x100F, 0x140F, 0x0407
OPUS_SERIES = 2 << 19


def make_asd(reflectance=REFLECTANCE, version=b"as7", has_reference=True):
    """Build an ASD file from instrument 16076, at 48°15.0544' N, 11°42.5925' E.

    Version `ASD` stores reflectance. Later versions store counts, then the white reference.
    """
    header = bytearray(version.ljust(484, b"\0"))
    struct.pack_into("<B4xffB4xH", header, 186, has_reference, 350, 1, 2, len(reflectance))
    struct.pack_into("<dd", header, 350, 4815.0544, -1142.5925)
    struct.pack_into("<H", header, 400, 16076)
    struct.pack_into("<ff", header, 444, 1000, 1800)
    if version == b"ASD":
        return bytes(header) + reflectance.tobytes()
    white_counts = np.linspace(2000, 30000, len(reflectance))
    reference_header = struct.pack("<H16xH4s", has_reference, 4, b"note")
    counts = reflectance * white_counts
    return bytes(header) + counts.tobytes() + reference_header + white_counts.tobytes()


def make_sed(column="Reflect. %"):
    """Build a .sed file of twice `REFLECTANCE`, at 72.3567° N, 126.31747° E."""
    header = (
        "Comment: \nVersion: 2.3\nInstrument: SR-2500_SN1 [3]\nDetectors: 512,256,256\n"
        "Foreoptic: PROBE\nLatitude: 72.3567\nLongitude: 126.31747\n"
        f"Channels: {len(WAVELENGTHS)}\nData:\nWvl\tRad. (Ref.)\t{column}\n"
    )
    points = zip(WAVELENGTHS, REFLECTANCE, strict=True)
    return (header + "".join(f"{nm}\t0.5\t{200 * value:.6f}\n" for nm, value in points)).encode()


def make_sig(wavelengths=WAVELENGTHS, decimal_mark="."):
    """Build a .sig file whose target is at 52°25.9748' N, 13°32.049' E."""
    header = (
        "/*** Spectra Vista SIG Data ***/\ninstrument= HI: 1234 (HR-1024i)\n"
        "longitude= 01300.0000E, 01332.0490E\nlatitude= 5200.0000N, 5225.9748N\ndata= \n"
    )
    percentages = 100 * np.interp(wavelengths, WAVELENGTHS, REFLECTANCE)
    points = zip(wavelengths, percentages, strict=True)
    rows = "".join(f"{nm:.1f}  900.0  90.0  {value:.6f}\n" for nm, value in points)
    return (header + rows).replace(".", decimal_mark).encode()


def make_jcamp(quantity="ABSORBANCE"):
    points = zip(WAVENUMBERS, ABSORBANCE, strict=True)
    rows = "".join(f"{position:.6f}, {value:.8f}\n" for position, value in points)
    return (
        f"##TITLE=soil\n##JCAMP-DX=4.24\n##XUNITS=1/CM\n##YUNITS={quantity}\n"
        f"##NPOINTS={len(WAVENUMBERS)}\n##XYPOINTS=(XY..XY)\n{rows}##END=\n"
    ).encode()


def make_omnic(spectra):
    """Build an SPA or SPG file, 4000 to 3000 cm-1, from (title, quantity code, values) tuples."""
    directory, body, body_offset = b"", b"", 304 + 48 * len(spectra)
    for index, (title, quantity_code, values) in enumerate(spectra):
        header = struct.pack("<IIIIff", 1, len(values), 1, quantity_code, 4000, 3000)
        blocks = {2: header, 107: title.encode().ljust(264, b"\0"), 3: np.float32(values).tobytes()}
        for block_type, block in blocks.items():
            offset = body_offset + len(body)
            directory += struct.pack("<HIIHI", block_type, offset, len(block), index, 0)
            body += block
    start = b"Spectral Data File".ljust(294, b"\0") + struct.pack("<H8x", 3 * len(spectra))
    return start + directory + body


def make_spc(axes, spectra, shared_axis=True):
    """Build an SPC multifile of float absorbances against nm."""
    flags, point_count = (0x04, len(axes[0])) if shared_axis else (0xC4, 0)
    fields = flags, 0x4B, 0, -128, point_count, axes[0][0], axes[0][-1], len(axes), 3, 2
    content = struct.pack("<BBBbIddIBB", *fields).ljust(512, b"\0")
    for index, (axis, values) in enumerate(zip(axes, spectra, strict=True)):
        content += struct.pack("<BbH12xI12x", 0, -128, index, len(axis))
        content += np.float32(values if shared_axis else [*axis, *values]).tobytes()
    return content


def make_opus(values=ABSORBANCE, block_type=OPUS_ABSORBANCE):
    """Build an OPUS file, 3000 to 4000 cm-1, stored with a scale factor of 0.5.

    `values` is (bands,) for a single block, or (spectra, bands) for a series.
    """
    from brukeropus.file.constants import STRUCT_3D_INFO_BLOCK

    stored, point_count = np.float32(2 * values), values.shape[-1]
    parameters = {"fxv": 3000.0, "lxv": 4000.0, "csf": 0.5}
    parameters |= {"mny": float(stored.min()), "mxy": float(stored.max())}
    status = struct.pack("<4shhi4shh4s", b"NPT", 0, 2, point_count, b"DXU", 3, 2, b"WN")
    for name, value in parameters.items():
        status += struct.pack("<4shhd", name.upper().encode(), 1, 4, value)
    status += b"END" + bytes(5)
    data = stored.tobytes()
    if values.ndim == 2:
        block_type |= OPUS_SERIES
        parameters["npt"] = point_count
        layout = "<" + "".join(entry["fmt"] for entry in STRUCT_3D_INFO_BLOCK)
        info = struct.pack(
            layout, *(parameters.get(entry["key"], 0) for entry in STRUCT_3D_INFO_BLOCK)
        )
        data = struct.pack("<6i", 0, len(values), 24, 4 * point_count, len(info), 0)
        data += b"".join(spectrum.tobytes() + info for spectrum in stored)
    entries = [
        (13 << 10, 9, 24),
        (block_type, len(data) // 4, 60),
        (block_type | 0x10, len(status) // 4, 60 + len(data)),
    ]
    header = b"\x0a\x0a\xfe\xfe" + struct.pack("<d3i", 920622, 24, 3, 3)
    return header + b"".join(struct.pack("<3i", *entry) for entry in entries) + data + status


# One valid file per reader, and per layout where a reader has several.
INSTRUMENT_FILES = {
    "asd": make_asd(),
    "asd-v1": make_asd(version=b"ASD"),
    "sed": make_sed(),
    "sig": make_sig(),
    "opus": make_opus(),
    "spa": make_omnic([("soil", OMNIC_ABSORBANCE, ABSORBANCE[::-1])]),
    "spc": make_spc([WAVELENGTHS], [ABSORBANCE]),
    "jcamp": make_jcamp(),
}
