import pytest

from benchmarks.harness import simulated


@pytest.fixture
def admin_key_option(admin):
    return f"--key {admin.http.headers['Authorization'].split()[1]}"


def test_policy_change_preserves_other_requirements(soilcal):
    soilcal("models policy cli-policy --require-reason")
    policy = soilcal("models policy cli-policy --require-second-person --json").json
    assert [name for name in policy if policy[name]] == ["require_second_person", "require_reason"]


def test_audit_log_shows_a_policy_change(soilcal):
    soilcal("models policy cli-audited --require-reason")
    log = soilcal("audit --model cli-audited --since 2020-01-01").out
    assert "require_reason: False → True" in log


def test_promotion_is_blocked_until_the_policy_is_met(soilcal, admin, dataset, admin_key_option):
    soilcal("models policy cli-blocked --require-reason --require-second-person")
    simulated.calibrate_model(admin, dataset, "cli-blocked")
    promote_command = f"models promote cli-blocked 1 {admin_key_option}"

    assert "other than 'local'" in soilcal(f"{promote_command} --dry-run").out
    assert "approved by app" in soilcal("models approve cli-blocked 1").out
    assert "reason" in soilcal(promote_command).err
    assert "SOC is newly" in soilcal(f"{promote_command} --reason Good").out


def test_instrument_assignment_is_withdrawn(soilcal, admin, dataset, admin_key_option):
    simulated.calibrate_model(admin, dataset, "cli-assigned")
    soilcal("models promote cli-assigned 1 --instrument sold --reason Tried")
    result = soilcal(f"models withdraw cli-assigned --instrument sold {admin_key_option}")
    assert "withdrawn" in result.out


def test_serving_model_is_not_deleted_by_default(soilcal, admin, dataset, admin_key_option):
    simulated.calibrate_model(admin, dataset, "cli-serving")
    assert "in use" in soilcal(f"models delete cli-serving {admin_key_option}").err


def test_deletion_is_audited(soilcal, admin, dataset, admin_key_option):
    simulated.calibrate_model(admin, dataset, "cli-deleted")

    result = soilcal(f"models delete cli-deleted --serving --reason Over {admin_key_option}")

    assert result.code == 0 and "Over" in soilcal("audit --model cli-deleted").out
    deletions = soilcal("audit --subject cli-deleted --action *_deleted --json").json
    assert [entry["action"] for entry in deletions] == ["model_deleted", "version_deleted"]
