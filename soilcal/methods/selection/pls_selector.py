"""The base class of the selectors that use a PLSR model."""

from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.methods.regression.components import Components
from soilcal.methods.regression.pls.regressor import Plsr, PlsScorer
from soilcal.methods.regression.regressor import Folds, Training
from soilcal.methods.selection.selector import Selector


class PlsSelector(Selector):
    components: Components | None = None
    """The number of PLSR components. Default: the count with the lowest RMSECV."""
    max_components: Components = 20
    """The maximum number of components that cross-validation may choose."""
    folds: Folds = 10
    """The number of cross-validation folds, or `loo` for leave-one-out."""

    def build_scorer(self, training: Training) -> PlsScorer:
        plsr = Plsr(
            components=self.components, max_components=self.max_components, folds=self.folds
        )
        return plsr.engine(training)

    def select_component_count(self, rmse: Floats) -> int:
        """Return the component count to use, given the RMSECV at every count."""
        return len(rmse) if self.components else int(rmse.argmin()) + 1

    def resolve_component_count(self, scorer: PlsScorer, bands: Ints) -> int:
        """Return the component count for `bands`. A fixed count needs no cross-validation."""
        if self.components:
            return scorer.get_max_components(len(bands))
        return self.select_component_count(scorer.compute_rmse(bands))
