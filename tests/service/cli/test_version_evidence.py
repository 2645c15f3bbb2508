"""Inconclusive and voided tests, promotion by instrument, and exports on the command line."""

from benchmarks.harness import simulated
from tests.service.api.evaluations.test_verdicts import WRONG_TABLE, adapt_with_pairs, run_test
from tests.support.quality_requests import make_prefixed_soils


def test_small_test_is_inconclusive(soilcal, working_directory, admin, dataset):
    simulated.calibrate_model(admin, dataset, "cli-small")
    make_prefixed_soils("small-", 12).write_csv(working_directory / "small.csv")

    result = soilcal("lab test cli-small small.csv --signal absorbance")

    assert result.code == 4 and "test_inconclusive" in result.err
    assert "inconclusive" in soilcal("lab tests cli-small").out


def test_voided_test_is_listed_with_its_reason(soilcal, admin, dataset):
    simulated.calibrate_model(admin, dataset, "cli-void")
    test = run_test(admin, "cli-void", WRONG_TABLE)

    assert soilcal(f"lab void {test['id']} --reason 'Wrong file'").code == 0

    listing = soilcal("lab tests cli-void").out
    assert "voided" in listing and "Wrong file" in listing and "failed" not in listing


def test_promotion_asks_for_the_instrument(soilcal, admin, dataset):
    simulated.calibrate_model(admin, dataset, "cli-second")
    adapt_with_pairs(admin, "cli-second", dataset)

    assert "--instrument NAME" in soilcal("models promote cli-second 2 --dry-run").out
    assert "--instrument NAME" in soilcal("models promote cli-second 2").err
    assert soilcal("models promote cli-second 2 --all-instruments --json").json["previous"] == 1


def test_export_has_ids_only_on_request(soilcal, working_directory, model):
    soilcal(f"models export {model} -o default.soilcal")
    soilcal(f"models export {model} --include-samples -o full.soilcal")
    assert b"S007" not in (working_directory / "default.soilcal").read_bytes()
    assert b"S007" in (working_directory / "full.soilcal").read_bytes()
