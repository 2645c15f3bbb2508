FAST_RECIPE = "--regress plsr:components=2 --validation kfold:folds=3"


def test_calibrate_matches_the_api(soilcal, admin, model):
    options = "--regress plsr:components=2 --validation kfold:folds=4 --unit SOC=%"
    version = soilcal(
        f"calibrate library.csv --signal absorbance -t SOC --model cli-same {options} --json"
    ).json
    assert version["targets"] == admin.get(f"/v1/models/{model}/versions/1")["targets"]


def test_calibrate_without_url_shares_the_home_of_a_running_service(
    soilcal, admin, settings, monkeypatch
):
    monkeypatch.delenv("SOILCAL_URL")
    monkeypatch.setenv("SOILCAL_HOME", str(settings.home))
    command = f"calibrate library.csv --signal absorbance -t SOC --model cli-local {FAST_RECIPE}"
    assert soilcal(f"{command} --json").json == admin.get("/v1/models/cli-local/versions/champion")
