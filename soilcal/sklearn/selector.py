"""Band selectors as feature selectors."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from soilcal.core.numerics.arrays import Mask
from soilcal.methods.selection.selector import Selector
from soilcal.sklearn.base import AxisOutputMixin, SupervisedEstimator, split_targets
from soilcal.sklearn.errors import convert_input_errors
from soilcal.sklearn.feature_names import Names, build_output_names
from soilcal.sklearn.validation import validate_fitted_axis, validate_spectra


class _SelectorAdapter(SelectorMixin, SupervisedEstimator[Selector]):
    """The methods whose results `set_output` wraps."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Select bands, and return the estimator.

        Args:
            X: Spectra, shape (samples, bands), all finite.
            y: Laboratory values, shape (samples,). With shape (samples, targets), NaN is a missing
                value, and a band is kept if it is selected for any target.
            groups: Group labels, shape (samples,). Inner splits never separate a group.

        Raises:
            ValueError: If a parameter or the input is invalid.
        """
        selector = self.to_method()
        with convert_input_errors():
            training = self._build_training(X, y, groups)
            selections = [selector.select(part) for part in split_targets(training)]
        band_mask = np.zeros(len(training.positions), dtype=bool)
        band_mask[np.concatenate([selection.bands for selection in selections])] = True
        findings = [selection.findings for selection in selections]
        self.findings_: Any = findings[0] if training.y.ndim == 1 else findings
        self.support_ = self._axis.restore_order(band_mask)
        self._output_axis = self._axis.select_bands(band_mask)
        return self

    def transform(self, X: ArrayLike) -> Any:
        check_is_fitted(self, "support_")
        x = validate_spectra(self, X, reset=False)
        validate_fitted_axis(X, self._axis)
        return x.compress(self.support_, axis=1)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Names:
        """Return the name of each selected column: its wavelength, if the input had wavelengths."""
        check_is_fitted(self, "support_")
        return build_output_names(self, input_features, self._axis, self._output_axis)

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "support_")
        return self.support_


class BandSelector(AxisOutputMixin, _SelectorAdapter):
    """The base class of the band selectors."""

    attributes_docstring = """
        support_: The mask of the selected columns, as from `get_support`.
        wavelengths_: The position of each selected column, or None without positions.
        findings_: The search's `chosen` values and its traces, in `curves`. A list, with one
            entry per target, if `y` has two dimensions.
    """
