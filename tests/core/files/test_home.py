"""No shell expands `~` in a path that Python code passes."""

from converters import convert, diff, dry_run
from converters.readers import ShardSampler, open_shards
from tests.support import chat, write_jsonl


def test_paths_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_jsonl(tmp_path / "a.jsonl", [chat(f"{n}", "a") for n in range(4)])
    (tmp_path / "r.yaml").write_text("{tokenizer: demo, target: shifted, seq_length: 16, seed: 7}")
    assert convert("~/a*.jsonl", recipe="~/r.yaml", output="~/out").counts.kept == 4
    job = "~/out/mindformers.yaml"
    assert ShardSampler(open_shards("~/out"), train_config=job).seed == 7
    assert dry_run("~/a.jsonl", tokenizer="~/out/tokenizer", train_config=job).seq_length == 16
    assert diff("~/out", "~/out").same == 4
