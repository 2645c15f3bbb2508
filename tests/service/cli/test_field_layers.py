import polars as pl

from tests.service.api.sites.test_core_layers import make_cores, make_run_table


def test_calibrating_one_layer_names_the_cores_of_the_other(soilcal):
    make_run_table().write_csv("run.csv")
    pl.concat([make_cores("0-30"), make_cores("30-60")[:1]]).write_csv("cores.csv")
    run = soilcal("fields upload run.csv --signal absorbance --json").json["id"]

    result = soilcal(f"fields calibrate {run} cores.csv --model cli-layer --layer 0-30")

    assert "@30-60 cm" in result.out and "a layer other than 0-30" in result.out, result.err
