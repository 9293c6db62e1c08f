"""--train-config and doctor --fix, as a user meets them."""

import pytest
import yaml

from converters.checks.doctor.fixing import fix
from tests.support import write_foreign
from tests.trainers.test_finishing import LEGACY


def test_doctor_fix_for_another_converters_shards(job, tmp_path):
    rows = [{"input_ids": [5, 0, 7, 2, 0], "target_ids": [-100, -100, 7, 2, -100]}] * 8
    shard = write_foreign(tmp_path / "data/x.mindrecord", rows)
    shard.chmod(0o644)
    _, changes = fix(shard, job(*LEGACY), tmp_path / "new.yaml")
    config = yaml.safe_load((tmp_path / "new.yaml").read_text())
    assert changes and config["train_dataset"]["input_columns"] == ["input_ids", "target_ids"]
    assert config["model"]["model_config"]["seq_length"] == 4
    assert config["model"]["model_config"]["pad_token_id"] not in rows[0]["input_ids"]


@pytest.mark.parametrize(
    ("first", "labels", "severity"),
    [(151644, None, "fault"), (9, None, "warning"), (151644, [-100, -100, 7, 2, -100], None)],
)
def test_doctor_notices_trained_prompts(job, tmp_path, first, labels, severity):
    ids = [first, 5, 7, 2, 0]
    rows = [{"input_ids": ids, "labels": labels or [*ids[:4], -100]}] * 8
    diagnosis, _ = fix(write_foreign(tmp_path / "x.mindrecord", rows), job(*LEGACY), tmp_path / "n")
    found = [
        finding.severity for finding in diagnosis.findings if finding.code == "prompts-trained"
    ]
    assert found == [severity] * bool(severity)
