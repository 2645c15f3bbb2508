"""No stored field changes without a new format and its converter."""

import pytest
from scipy import stats

from soilcal.core.format_migrations import CONVERTERS, FORMAT_VERSION
from soilcal.interface.model import load
from tests.compatibility.make_home import EXPORTED, RELEASES
from tests.compatibility.stored_fields import get_declared_records, load_recorded_records


def test_the_records_are_those_of_the_current_format():
    assert get_declared_records() == load_recorded_records(FORMAT_VERSION), (
        "A changed record needs a new format: see soilcal/core/format_migrations.py. "
        "For a new one, run python -m tests.compatibility.stored_fields."
    )


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_each_record_that_a_format_changed_has_a_converter(version):
    before, after = load_recorded_records(version), load_recorded_records(version + 1)
    assert {name for name in before if before[name] != after[name]} <= set(CONVERTERS[version])


def test_a_released_models_slope_is_restated_as_reference_on_predicted():
    model = load(RELEASES / "0.1.0" / f"{EXPORTED}.soilcal")
    held_out = model.calibration.diagnostics.targets["SOC"].held_out
    line = stats.linregress(
        [point.predicted for point in held_out], [point.observed for point in held_out]
    )
    assert model.description.targets["SOC"].validation.slope == pytest.approx(line.slope)
