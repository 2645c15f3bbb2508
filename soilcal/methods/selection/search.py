"""The base class of wrapper selectors, which score band subsets with a regressor."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Literal, Self

from soilcal.methods.method import get_method_classes
from soilcal.methods.regression import AnyRegressor
from soilcal.methods.regression.components import Components
from soilcal.methods.regression.regressor import Folds, Regressor, SubsetScorer, Training
from soilcal.methods.regression.two_stage_scoring import CachedScorer, TwoStageRegressor
from soilcal.methods.selection.selector import Selection, Selector

ENGINES: dict[str, type[Regressor]] = {
    regressor_class.model_fields["method"].default: regressor_class
    for regressor_class in get_method_classes(AnyRegressor)
    if not regressor_class.stand_in
}
if TYPE_CHECKING:
    EngineName = str
else:
    EngineName = Literal[*ENGINES]


class Search(Selector):
    engine: EngineName | None = None
    """The regressor that scores band subsets. Default: the recipe's regressor, or `plsr` for the
    local, multitask and Gaussian process regressors."""
    race: bool = True
    """Use two-stage scoring with `cubist` and `random_forest`: a small model screens all
    candidates, and a larger one rescores the best few. False runs the published algorithm, which
    can take days with those engines."""
    max_components: Components = 20
    """The maximum number of components of a `plsr` or `pcr` engine."""
    folds: Folds = 10
    """The number of folds of a `plsr` or `pcr` engine, or `loo` for leave-one-out."""

    @abstractmethod
    def search(self, training: Training, scorer: CachedScorer) -> Selection: ...

    def select(self, training: Training) -> Selection:
        selection = self.search(training, self.build_scorer(training))
        selection.findings.chosen["engine"] = self._engine_name
        return selection

    def select_with_scorer(self, training: Training, scorer: SubsetScorer) -> Selection:
        """Run the search with a custom `scorer`."""
        return self.search(training, CachedScorer(scorer))

    def resolve_defaults(self, regressor: Regressor) -> Self:
        default_engine = regressor.stand_in or dict(regressor)["method"]
        return self.model_copy(update={"engine": self.engine or default_engine})

    def build_scorer(self, training: Training) -> CachedScorer:
        if regressor := self._two_stage_regressor:
            return regressor.build_two_stage_scorer(training)
        return CachedScorer(self._regressor.engine(training))

    @property
    def is_two_stage(self) -> bool:
        return self._two_stage_regressor is not None

    def estimate_cost(
        self, samples: int, bands: float, score_count: float, final_score_count: float
    ) -> float:
        """Estimate the time of `score_count` guiding and `final_score_count` final scores."""
        if regressor := self._two_stage_regressor:
            final_seconds, screening_seconds = regressor.estimate_stage_seconds(samples, bands)
            return score_count * screening_seconds + final_score_count * final_seconds
        score_seconds = self._regressor.estimate_score_seconds(samples, bands)
        return 1e-9 * samples * bands + (score_count + final_score_count) * score_seconds

    @property
    def _engine_name(self) -> str:
        """The `engine`, or `plsr` when no recipe has supplied a default."""
        return self.engine or "plsr"

    @property
    def _regressor(self) -> Regressor:
        return ENGINES[self._engine_name].for_search(self.max_components, self.folds)

    @property
    def _two_stage_regressor(self) -> TwoStageRegressor | None:
        regressor = self._regressor
        return regressor if self.race and isinstance(regressor, TwoStageRegressor) else None
