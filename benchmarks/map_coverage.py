"""Coverage of maps' 90% intervals on simulated fields: python -m benchmarks.map_coverage [DRAWS].

Each draw has its own direction of passes. Errors are taken at random points inside the field,
against a sample there (which has the readings' noise), and against the noise-free surface.
"""

import sys
from itertools import product

import numpy as np

from soilcal.field.geometry.point_geometry import estimate_gap
from soilcal.field.mapping.kriging import KrigingModel

PROFILES = ("waves", "random", "bands")
# Pass spacing and the distance between readings in metres, and the number of passes.
LAYOUTS = ((10, 2.5, 30), (20, 2, 16), (30, 5, 11))
# A strip's width is half a period, in pass spacings.
WIDTHS = (0.4, 0.8, 1.5, 3)
# Between the strips and the passes, in degrees.
ANGLES = (0, 2, 10, 45, 90)
NOISE, GPS_METRES, POINT_COUNT = 0.05, 0.3, 1500


def simulate_patches(rng, length):
    """Return an isotropic Matérn 3/2 field of unit variance, from random Fourier features."""
    frequencies = rng.normal(size=(2, 200)) / np.sqrt(rng.chisquare(3, 200)) / length
    phases = rng.uniform(0, 2 * np.pi, 200)
    return lambda points: np.cos(points @ frequencies + phases).sum(axis=1) / 10


def simulate_strips(rng, profile, width, angle):
    """Return a field of strips with an SD near 0.4, at `angle` to the y axis."""
    normal = np.array([np.cos(angle), np.sin(angle)])
    if profile == "bands":
        edges = np.cumsum(rng.uniform(0.5, 1.5, 4000) * width) - 2000 * width
        levels = rng.normal(0, 0.4, 4001)
        return lambda points: levels[np.searchsorted(edges, points @ normal)]
    if profile == "waves":
        frequencies = np.pi / width * rng.uniform(0.85, 1.15, 3) / (1, 1.7, 3.9)
    else:
        frequencies = np.pi / width * rng.normal(0, 0.8, 100)
    phases = rng.uniform(0, 2 * np.pi, len(frequencies))
    scale = 0.4 * np.sqrt(2 / len(frequencies))
    return lambda points: (
        scale * np.cos(np.outer(points @ normal, frequencies) + phases).sum(axis=1)
    )


def score_field(rng, layout, compute_truth):
    """Return one map's coverage of samples and of the noise-free surface, and its RMSE."""
    spacing, step, pass_count = layout
    extent = spacing * (pass_count - 1), 250
    grid = np.meshgrid(np.arange(pass_count) * spacing, np.arange(0, extent[1] + 1, step))
    readings = np.column_stack([axis.T.ravel() for axis in grid]).astype(float)
    points = rng.uniform(0, extent, (POINT_COUNT, 2))
    values = compute_truth(readings) + rng.normal(0, NOISE, len(readings))
    heading = rng.uniform(0, np.pi)
    rotation = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    fixes = readings @ rotation + rng.normal(0, GPS_METRES, readings.shape)
    kriging = KrigingModel.fit(fixes, values, estimate_gap(fixes))
    estimates, variances = kriging.predict(points @ rotation)
    estimates = estimates.clip(values.min(), values.max())
    standard_errors = np.sqrt(variances + max(kriging.nugget, NOISE**2))
    errors = estimates - compute_truth(points)
    sample_errors = errors + rng.normal(0, NOISE, POINT_COUNT)
    is_covered = np.abs([sample_errors, errors]) <= 1.645 * standard_errors
    return *is_covered.mean(axis=1), np.sqrt(np.mean(errors**2))


def score_strips(seed, profile, layout, width, angle):
    """Score a field of strips over broad patches, whose SD is from 0 to 0.4."""
    rng = np.random.default_rng(seed)
    strips = simulate_strips(rng, profile, width * layout[0], np.radians(angle))
    patches, amplitude = simulate_patches(rng, 50), rng.uniform(0, 0.4)
    return score_field(rng, layout, lambda points: strips(points) + amplitude * patches(points))


def score_patches(seed, layout, length):
    rng = np.random.default_rng(seed)
    patches = simulate_patches(rng, length)
    return score_field(rng, layout, lambda points: 0.4 * patches(points))


def print_scores(label, scores):
    sample_coverage, surface_coverage, rmse = np.transpose(scores)
    low, high = np.quantile(sample_coverage, (0.1, 0.9))
    coverages = (
        f"{sample_coverage.mean():.1%} ({low:.0%} to {high:.0%})  {surface_coverage.mean():.1%}"
    )
    print(f"{label:24}{len(rmse):4}  {coverages}  {rmse.mean():.3f}")


def main(draw_count=1):
    print("Fields; coverage of samples (10th to 90th percentile), of the surface; RMSE")
    cases = [*product(PROFILES, LAYOUTS, WIDTHS, ANGLES)] * draw_count
    scores = np.array([score_strips(seed, *case) for seed, case in enumerate(cases)])
    factors = {"profile": PROFILES, "layout": LAYOUTS, "width": WIDTHS, "angle": ANGLES}
    for column, (factor, levels) in enumerate(factors.items()):
        for level in levels:
            print_scores(f"{factor} {level}", scores[[case[column] == level for case in cases]])
    for width in WIDTHS:
        is_parallel = [case[2:] == (width, 0) for case in cases]
        print_scores(f"angle 0, width {width}", scores[is_parallel])
    print_scores("all strips", scores)
    cases = [*product(LAYOUTS, (10, 25, 60))] * 3 * draw_count
    print_scores("no strips", [score_patches(seed, *case) for seed, case in enumerate(cases)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
