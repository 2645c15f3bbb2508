"""scikit-learn's estimator checks, on every generated class."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

from soilcal.sklearn.axis import build_axis
from soilcal.sklearn.base import AxisOutputMixin, MethodEstimator
from tests.support.sklearn_estimators import list_class_names, make_estimator

# The checks' data have as few as 10 rows and 1 to 10 columns, of any sign.
CHECK_PARAMETERS = {
    "Absorbance": {"signal": "reflectance_percent"},
    "Reflectance": {"signal": "reflectance_percent"},
    "ContinuumRemoval": {"signal": "reflectance_percent"},
    "Trim": {"start": 900, "end": 1003},
    "Exclude": {"windows": [(1003, 1003)]},
    "Splice": {"joins": [1000.5]},
    "Resample": {"spacing": 0.5},
    "SavitzkyGolay": {"window": 3},
    "Detrend": {"order": 0},
    "UVE": {"resamples": 3},
    "RandomForest": {"mtry": 1},
    "LocalPLSR": {"neighbors": None},
}
TWO_COLUMN_CHECKS = [
    "check_estimators_overwrite_params",
    "check_estimators_fit_returns_self",
    "check_readonly_memmap_input",
    "check_fit_idempotent",
    "check_fit_check_is_fitted",
    "check_n_features_in",
]
STANDARDIZED_DATA_CHECKS = [
    "check_transformer_data_not_an_array",
    "check_transformer_general",
    "check_transformer_preserve_dtypes",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
]
THREE_COLUMN_CHECKS = [
    *STANDARDIZED_DATA_CHECKS,
    "check_fit_score_takes_y",
    "check_dont_overwrite_parameters",
    "check_pipeline_consistency",
    "check_estimators_pickle",
    "check_f_contiguous_array_estimator",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_dict_unchanged",
    "check_fit2d_predict1d",
]
# Each exempted check, with the error that its data must cause.
EXEMPTED_CHECKS = {
    "SavitzkyGolay": dict.fromkeys(TWO_COLUMN_CHECKS + THREE_COLUMN_CHECKS, "Too few bands"),
    "Derivative": dict.fromkeys(TWO_COLUMN_CHECKS, "Too few bands"),
    "Trim": {"check_fit2d_1feature": "Too few bands"},
    "Exclude": {"check_fit2d_1feature": "Too few bands"},
    "Resample": {"check_fit2d_1feature": "Too few bands"},
    "Splice": {"check_fit2d_1feature": "outside the axis"},
    "MSC": dict.fromkeys(["check_fit2d_1feature", *STANDARDIZED_DATA_CHECKS], "is constant"),
    "Boxplot": {"check_outliers_fit_predict": "requires y"},
}
# `check_estimator` omits these.
OUTPUT_CHECKS = [
    estimator_checks.check_get_feature_names_out_error,
    estimator_checks.check_transformer_get_feature_names_out,
    estimator_checks.check_transformer_get_feature_names_out_pandas,
    estimator_checks.check_set_output_transform,
    estimator_checks.check_set_output_transform_pandas,
    estimator_checks.check_set_output_transform_polars,
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", list_class_names(MethodEstimator))
def test_only_the_exempted_checks_fail(name, monkeypatch):
    estimator = make_estimator(name, **CHECK_PARAMETERS.get(name, {}))
    if hasattr(estimator, "unit"):
        # The step needs wavelengths, and each check has its own number of columns.
        monkeypatch.setattr(
            "soilcal.sklearn.validation.build_placeholder_axis",
            lambda column_count: build_axis(1000 + np.arange(column_count)),
        )
    results = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    errors = {
        item["check_name"]: item["exception"] for item in results if item["status"] == "failed"
    }
    checks = [estimator_checks.check_dataframe_column_names_consistency]
    for check in checks + (OUTPUT_CHECKS if isinstance(estimator, AxisOutputMixin) else []):
        try:
            check(name, estimator)
        except Exception as error:
            errors[check.__name__] = error
    messages = {check: str(error.__cause__ or error) for check, error in errors.items()}
    exempted = EXEMPTED_CHECKS.get(name, {})
    assert len(results) > 40
    assert messages.keys() == exempted.keys(), messages
    assert all(reason in messages[check] for check, reason in exempted.items()), messages
