from functools import partial

import numpy as np
import pytest

from soilcal.quality.exclusions import apply_exclusions, find_repeat_scans, hash_ids

IDS = ["valid", "unmeasured", "repeat", "repeat", "calibration", "implausible", "above", "check"]
OBSERVED = np.array([1, np.nan, 2, 2, 1, 100, 3, 1])


def mask_ids(*ids):
    return np.isin(IDS, ids)


@pytest.mark.parametrize(
    ("evaluation", "expected_rows", "expected_ids"),
    [
        ("test", [0, 3, 5], {"calibrated_on": ["calibration"], "above_limit": ["above"]}),
        ("monitoring", [0, 3, 4], {"implausible": ["implausible"], "no_value": ["above"]}),
        (
            "replay",
            [0, 3],
            {
                "calibrated_on": ["calibration"],
                "above_limit": ["above"],
                "implausible": ["implausible"],
            },
        ),
    ],
)
def test_sample_is_excluded_under_its_first_cause(evaluation, expected_rows, expected_ids):
    included, excluded = apply_exclusions(
        evaluation,
        OBSERVED,
        (0, 4),
        lambda rows: [IDS[row] for row in rows],
        partial(find_repeat_scans, hash_ids(IDS), OBSERVED),
        has_value=~mask_ids("above", "check", "unmeasured"),
        is_check_soil=mask_ids("check"),
        is_above_limit=mask_ids("above"),
        is_calibration_sample=mask_ids("calibration"),
    )

    assert np.flatnonzero(included).tolist() == expected_rows
    assert {cause: samples.ids for cause, samples in excluded.items()} == expected_ids | {
        "check_soil": ["check"],
        "repeat_scan": ["repeat"],
    }
