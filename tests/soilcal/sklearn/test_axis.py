"""How the classes read, carry and check the spectral axis and the signal."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from benchmarks.harness.simulated_datasets import POSITIONS
from soilcal.sklearn import (
    PLSR,
    SNV,
    Absorbance,
    Correlation,
    Derivative,
    Exclude,
    Reflectance,
    Resample,
    SavitzkyGolay,
    Splice,
    Trim,
)
from soilcal.sklearn.transformer import StepTransformer
from tests.support.sklearn_estimators import X, Y, list_class_names, make_estimator

FRAME = pd.DataFrame(X, columns=POSITIONS)


@pytest.mark.parametrize("name", list_class_names(StepTransformer))
def test_step_without_wavelengths_refuses_or_does_not_depend_on_them(name):
    transformer = make_estimator(name, signal="absorbance")
    try:
        actual = transformer.fit_transform(X)
    except ValueError as error:
        assert f"{name} needs the band positions" in str(error)
    else:
        np.testing.assert_allclose(actual, transformer.fit_transform(FRAME), atol=1e-9)


@pytest.mark.parametrize(
    ("steps", "x", "message"),
    [
        ([SavitzkyGolay(window_nm=60)], X, "Set wavelengths"),
        ([SNV(), Trim(start=1200)], X, "Set wavelengths"),
        ([Trim(start=120)], pd.DataFrame(np.tile(X, 4)), "Set wavelengths"),
        ([Trim(start=1200, unit="nm", wavelengths=3 * POSITIONS)], X, "3000 to 6540.*axis_unit"),
        ([SNV(axis_unit="um")], X, "axis_unit must be .*'um'"),
        ([SNV(wavelengths=POSITIONS[1:])], X, "wavelengths has 59 values, but X has 60"),
        ([SNV(wavelengths="nm")], X, "wavelengths must be .*'nm'"),
        ([SNV(wavelengths=[1000] * 60)], X, "Band 1000 appears twice"),
        ([SNV(wavelengths=POSITIONS + 20)], FRAME, "at 1000, but wavelengths has 1020"),
        ([SNV()], FRAME.rename(columns=str).assign(clay=Y), "column 'clay' of X is not a band"),
        ([Splice()], FRAME, "joins is None"),
        ([Absorbance()], X, "signal is None"),
        ([Absorbance(signal="abs")], X, "signal must be .*'abs'"),
        ([Absorbance(signal="reflectance")], 100 * X, "signal is 'reflectance', but X has a"),
        ([SNV(signal="reflectance"), Absorbance()], X, "Move absorbance before"),
        (
            [Absorbance(signal="reflectance"), Reflectance(signal="reflectance")],
            X,
            "previous step returned absorbance",
        ),
    ],
)
def test_unknown_or_contradictory_axis_raises(steps, x, message):
    with pytest.raises(ValueError, match=message):
        make_pipeline(*steps).fit(x)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [(SNV(), "transform"), (Correlation(), "transform"), (PLSR(), "predict")],
)
def test_other_wavelengths_than_in_fit_raise(estimator, method):
    with pytest.raises(ValueError, match="at 1020, but the axis seen in fit has 1000"):
        getattr(estimator.fit(FRAME, Y), method)(pd.DataFrame(X, columns=POSITIONS + 20))


@pytest.mark.parametrize("template", ["X{:g}", "{:g} nm", "spc.{:.1f}"])
def test_decorated_column_names_are_parsed_and_kept(template):
    frame = FRAME.rename(columns=template.format)
    names = Trim(end=1020).fit(frame).get_feature_names_out()
    assert names.tolist() == [template.format(1000), template.format(1020)]


def test_names_without_wavelengths_identify_the_input_columns():
    pipeline = make_pipeline(SavitzkyGolay(window=5), Derivative()).fit(X)
    assert pipeline.get_feature_names_out()[:2].tolist() == ["x2_x3", "x3_x4"]


def test_changed_axis_unit_reaches_the_next_step():
    pipeline = make_pipeline(Resample(100, unit="cm-1"), Trim(start=2000, unit="nm")).fit(FRAME)
    assert pipeline[-1].wavelengths_.tolist() == [4600, 4700, 4800, 4900, 5000]


@pytest.mark.parametrize(
    "convert", [lambda x: x[:9], lambda x: x[[1, 2], :], lambda x: pickle.loads(pickle.dumps(x))]
)
def test_output_array_keeps_its_axis_in_row_subsets_and_pickles(convert):
    output = convert(Exclude([(1100, 2100)]).fit_transform(FRAME))
    assert SNV().fit(output).wavelengths_[4:6].tolist() == [1080, 2120]


@pytest.mark.parametrize("convert", [lambda x: x[:, ::-1], lambda x: 2 * x, lambda x: x.T])
def test_output_array_loses_its_axis_when_its_columns_change(convert):
    assert SNV().fit(convert(SNV().fit_transform(FRAME))).wavelengths_ is None


def test_unusable_spectrum_does_not_affect_other_rows():
    actual = SNV().fit_transform(np.vstack([np.full(60, np.nan), np.ones(60), X]))
    assert np.isnan(actual[:2]).all()
    np.testing.assert_array_equal(actual[2:], SNV().fit_transform(X))
