import pytest

from converters import MindshardError
from converters.core.files.typed_yaml import parse_yaml


def test_each_reading_is_the_files_content_now_and_keeps_its_aliases(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("a: &a {b: [1]}\nc: *a\n")
    parse_yaml(path)["a"]["b"].append(2)
    again = parse_yaml(path)
    assert again == {"a": {"b": [1]}, "c": {"b": [1]}} and again["a"] is again["c"]
    path.write_text("a: 3\n")
    assert parse_yaml(path) == {"a": 3}


def test_a_key_may_override_a_merged_one_but_not_its_own_twin(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("a: &a {x: 1}\nb: {c: &c {<<: *a, x: 2}}\nd: {<<: *c}\n")
    assert parse_yaml(path) == {"a": {"x": 1}, "b": {"c": {"x": 2}}, "d": {"x": 2}}
    path.write_text("a: &a {x: 1}\nb: {<<: *a, x: 2, x: 3}\n")
    with pytest.raises(MindshardError, match="'x' is set twice"):
        parse_yaml(path)
