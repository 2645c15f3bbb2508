"""Datasets whose samples share an id, and datasets with projected coordinates."""

import numpy as np
import pytest

from soilcal.core.errors import InputError
from soilcal.datasets.extension import NewSample, extend_dataset
from soilcal.datasets.lab_report import Measurement
from soilcal.datasets.merging import merge_datasets
from soilcal.formats.limits import Limits
from soilcal.formats.tables.metadata.sample_keys import read_sample_keys
from soilcal.methods.sampling.replicates import ReplicateDetector

BANDS = ",".join(map(str, range(1000, 1200, 10)))


def make_csv(headers, *rows):
    """Build CSV text in which row n has the constant reflectance 0.1 * n."""
    lines = [f"{row}{f',{number / 10}' * 20}" for number, row in enumerate(rows, 1)]
    return "\n".join([f"{headers},{BANDS}", *lines])


LAYERED_CSV = make_csv("id,layer", "S1,A", "S1,B", "S2,A")


@pytest.mark.parametrize(
    ("headers", "first", "second", "expected"),
    [
        ("sampling_date", "2022-04-01", "2027-04-01", ["S1@2022-04-01", "S1@2027-04-01"]),
        ("layer,year", "A,2022", "B,2027", ["S1@A", "S1@B"]),
        ("depth_cm", "0-10", "10-30", ["S1@0-10 cm", "S1@10-30 cm"]),
        ("lon,lat", "9,48", "9,48.44", ["S1@9.00000 48.00000", "S1@9.00000 48.44000"]),
    ],
)
def test_samples_with_one_id_are_not_averaged(make_dataset, headers, first, second, expected):
    dataset, warnings = make_dataset(
        make_csv(f"id,SOC,{headers}", f"S1,3,{first}", f"S1,1,{second}")
    )
    assert dataset.ids == expected
    assert dataset.spectra.values[:, 0].tolist() == [0.1, 0.2]
    assert dataset.get_target("SOC").values.tolist() == [3, 1]
    assert "S1" in warnings["ids_repeated"]


def test_generated_id_does_not_collide_with_a_users(make_dataset):
    dataset, _ = make_dataset(make_csv("id,layer", "S1,A", "S1,B", "S1@A,A"))
    assert dataset.ids == ["S1@A@1", "S1@B", "S1@A"]


def test_samples_with_one_id_share_a_validation_group(make_dataset):
    rows = [f"S{n // 2},{'AB'[n % 2]},{n * 7 % 9 + 1}" for n in range(8)]
    dataset, _ = make_dataset(make_csv("id,layer,SOC", *rows))
    soils = ReplicateDetector(dataset).assign_soils(dataset.get_target("SOC").values)
    assert soils.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_references_are_joined_by_layer(make_dataset):
    dataset, _ = make_dataset(LAYERED_CSV, references="id,horizon,SOC\nS1,B,1\nS2,A,2\nS1,A,3")
    assert dataset.get_target("SOC").values.tolist() == [3, 1, 2]


def test_references_are_joined_on_a_generated_id(make_dataset):
    dataset, _ = make_dataset(LAYERED_CSV, references="id,SOC\nS1@B,1\nS2,2")
    assert dataset.get_target("SOC").format_cells() == ["", "1", "2"]


def test_ambiguous_reference_is_not_joined(make_dataset):
    dataset, warnings = make_dataset(LAYERED_CSV, references="id,SOC\nS1,3\nS2,2")
    assert dataset.get_target("SOC").format_cells() == ["", "", "2"]
    assert warnings["ambiguous_sample"].endswith("S1.")


def test_reference_of_another_layer_is_not_joined(make_dataset):
    dataset, warnings = make_dataset(LAYERED_CSV, references="id,layer,SOC\nS1,A,3\nS2,B,2")
    assert dataset.get_target("SOC").format_cells() == ["3", "", ""]
    assert warnings["sample_details_differ"].endswith("S2.")


def test_references_that_are_all_ambiguous_are_rejected(make_dataset):
    with pytest.raises(InputError, match="sampling_date") as error:
        make_dataset(LAYERED_CSV, references="id,SOC\nS1,3")
    assert error.value.code == "ambiguous_sample"


def test_merged_surveys_of_one_id_are_linked_samples(make_dataset):
    parents = {
        year: make_dataset(make_csv("id,year", f"S1,{year}"))[0] for year in ("2022", "2027")
    }
    merged, _ = merge_datasets(parents, False, Limits())
    assert (merged.ids, merged.texts["same_soil"]) == (["S1", "S1@2027"], ["S1", "S1"])


def test_resampled_soil_is_added_as_a_new_sample(make_dataset):
    dataset, _ = make_dataset(make_csv("id,sampling_date,SOC", "S1,2022-04-01,2"))
    [key] = read_sample_keys({"Date sampled": ["2027-04-01"]}, 1)
    values = [Measurement("clay", 20, False, None)]
    extended, _ = extend_dataset(
        dataset, [NewSample("S1", "b", dataset.spectra, values, {}, key=key)], Limits()
    )
    assert extended.texts["sampling_date"] == ["2022-04-01", "2027-04-01"]
    assert extended.get_target("clay").format_cells() == ["", "20"]


@pytest.mark.parametrize("in_references", [False, True])
def test_projected_coordinates_are_stored_as_degrees(make_dataset, in_references):
    """The central meridian of UTM zone 32 is 9 degrees east, and 48 north is 5,316,300 m."""
    if in_references:
        files = {"references": "id,x,y,SOC\nS1,500000,5316300,2"}
        dataset, _ = make_dataset(make_csv("id", "S1"), crs="EPSG:32632", **files)
    else:
        dataset, _ = make_dataset(make_csv("id,x,y", "S1,500000,5316300"), crs="EPSG:32632")
    position = [dataset.numbers[name].values[0] for name in ("longitude", "latitude", "x")]
    np.testing.assert_allclose(position, [9, 48, 500_000], atol=1e-5)


def test_projected_coordinates_without_a_crs_are_reported(make_dataset):
    _, warnings = make_dataset(make_csv("id,x,y", "S1,500000,5316300"))
    assert "set crs" in warnings["crs_required"]


def test_crs_without_coordinates_is_rejected(make_dataset):
    with pytest.raises(InputError) as error:
        make_dataset(LAYERED_CSV, crs="EPSG:32632")
    assert error.value.code == "coordinates_required"
