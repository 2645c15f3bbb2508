def test_proposal_defaults_to_the_versions_dataset(admin, model, dataset):
    proposal = admin.get(f"/v1/models/{model}/versions/1/pairs", count=6)
    assert (proposal["dataset"], len(set(proposal["ids"]))) == (dataset, 6)


def test_csv_lists_the_same_ids_as_json(admin, model):
    path = f"/v1/models/{model}/versions/1/pairs"
    lines = admin.request("GET", f"{path}?format=csv").text.splitlines()
    assert lines == ["sample_id", *admin.get(path)["ids"]]
