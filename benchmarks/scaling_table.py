"""The data shapes on which routes and methods are timed, and the table of scaling ratios."""

from benchmarks.report import Row, format_duration

# (samples, bands). The second has 10 times the first's bands; the last, 10 times the third's rows.
SHAPES = [(100, 200), (100, 2000), (2000, 200), (20_000, 200)]
QUICK_SHAPES = [(40, 100), (40, 1000), (30, 100), (300, 100)]


def get_shapes(quick):
    return QUICK_SHAPES if quick else SHAPES


def make_legend_row(title, quick):
    return Row(
        f"**{title}**", "; ".join("{:,} x {:,}".format(*shape) for shape in get_shapes(quick))
    )


def make_scaling_row(label, times, memory=""):
    small, wide, medium, large = times
    ratios = f"10x bands: {wide / small:.1f}x; 10x samples: {large / medium:.1f}x"
    return Row(
        label, "; ".join([*map(format_duration, times), *filter(None, [memory])]), ratio=ratios
    )
