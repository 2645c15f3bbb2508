"""Newton steps for the dirty model, for collinear bands on which coordinate descent is slow.

The objective is quadratic while the active set is fixed: each weight stays zero, at its band's
shared level, or on one side of it. A step moves towards that minimum until the active set changes.
"""

import numpy as np
import scipy

from soilcal.core.numerics.arrays import Floats, Ints

# Weights that differ by less than this fraction of the largest weight are equal.
TIE_TOLERANCE = 1e-11
# With more unknowns than samples the system is singular; the step then ends at a boundary.
RIDGE = 1e-11


def compute_shared_levels(weights: Floats, lambda_b: float, lambda_e: float) -> Floats:
    """Return the level per band at which W is clipped to give B. Ties are not shared."""
    if not lambda_e or lambda_b / lambda_e >= len(weights):
        return np.zeros(weights.shape[1])
    return np.sort(np.abs(weights), axis=0)[-1 - int(lambda_b / lambda_e)]


def apply_newton_step(
    grams: Floats,
    gram_indices: Ints,
    weights: Floats,
    descent: Floats,
    lambda_b: float,
    lambda_e: float,
) -> bool:
    """Update `weights` in place. Return True if they reach the minimum for their active set."""
    tolerance = TIE_TOLERANCE * np.abs(weights).max()
    weights[np.abs(weights) <= tolerance] = 0
    levels = compute_shared_levels(weights, lambda_b, lambda_e)
    targets, bands = np.nonzero((weights != 0) | (levels > 0))
    if not len(bands):
        return True
    values, level = weights[targets, bands], levels[bands]
    above, tied = np.abs(values) > level + tolerance, np.abs(np.abs(values) - level) <= tolerance
    signs = np.where(values < 0, -1.0, 1.0)

    # The variables are the weights' magnitudes; weights tied at a band's level share one.
    keys = np.where(tied, bands, len(levels) + np.arange(len(bands)))
    unique_keys, variable_indices = np.unique(keys, return_inverse=True)
    shared = unique_keys[unique_keys < len(levels)]
    slope = np.bincount(variable_indices, signs * descent[targets, bands] - lambda_e * above)
    slope[: len(shared)] -= lambda_b - lambda_e * np.bincount(bands, above)[shared]
    hessian = np.zeros((len(unique_keys), len(unique_keys)))
    for target, gram in enumerate(gram_indices):
        mask = targets == target
        block = grams[gram][np.ix_(bands[mask], bands[mask])] * np.outer(signs[mask], signs[mask])
        hessian[np.ix_(variable_indices[mask], variable_indices[mask])] += block
    hessian[np.diag_indices(len(unique_keys))] += RIDGE * hessian.diagonal().max()
    change = scipy.linalg.cho_solve(scipy.linalg.cho_factor(hessian, check_finite=False), slope)

    level_changes = np.zeros(len(levels))
    level_changes[shared] = change[: len(shared)]
    magnitudes, weight_steps = np.abs(values), change[variable_indices]
    level_steps = level_changes[bands]
    side = np.where(above, 1, -1) * ~tied
    slacks = np.concatenate([side * (magnitudes - level), magnitudes + level])
    slack_rates = -np.concatenate([side * (weight_steps - level_steps), weight_steps + level_steps])
    step_length = np.min(slacks[slack_rates > 0] / slack_rates[slack_rates > 0], initial=1)
    weights[targets, bands] += step_length * signs * weight_steps
    return bool(step_length == 1)
