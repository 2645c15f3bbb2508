"""Files in the layouts that the Veris manual describes."""

VERIS_LABELS = (
    "UTC Long Lat Alt Speed I Vsh Vdp Temp X Y Z Spec_T Ctrl_T Spec_H Aux_Te Aux_Hu".split()  # noqa: SIM905
)


def iter_veris_lines(spectra, longitude, latitude, separator="\t", labels=VERIS_LABELS):
    """Yield the lines of `field spectra.txt`. NaN is written as the no-data marker."""
    absorbance = spectra.to_signal("absorbance").values
    yield separator.join([*labels, *(f"{nm:.5f}" for nm in spectra.grid.positions)]) + "\r\n"
    for row, (east, north) in enumerate(zip(longitude, latitude, strict=True)):
        clock = f"{12 + row // 3600 % 12}{row // 60 % 60:02}{row % 60:02}.00"
        auxiliary = [310.5, 6.1, 0.02, 0.4, 0.2, 14.5, -1.5, -1.5, -1.5, 24, 31, 35, 29, 40]
        bands = (f"{value:.7f}".removeprefix("0") for value in absorbance[row % len(absorbance)])
        cells = [clock, f"{east:.7f}", f"{north:.7f}", *map(str, auxiliary), *bands]
        yield separator.join("-1" if cell == "nan" else cell for cell in cells) + "\r\n"


def make_field_spectra(spectra, longitude, latitude, **layout):
    """Return a Veris file with one reading per position. `spectra` repeat if there are fewer."""
    return "".join(iter_veris_lines(spectra, longitude, latitude, **layout)).encode()


def make_vsec_log(longitude, latitude, shallow, deep):
    rows = zip(longitude, latitude, shallow, deep, strict=True)
    return "".join(f"{x:.7f}\t{y:.7f}\t{a}\t{b}\t310.5\r\n" for x, y, a, b in rows).encode()
