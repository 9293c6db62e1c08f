"""A set from a later release, on a host that is not upgraded yet."""

from converters.readers.pytorch import make_loader
from tests.sets import test_later_releases as quick
from tests.sets.test_later_releases import add_unknowns, edit
from tests.support import invoke

result = quick.result  # a fixture


def test_unknown_keys_and_values_do_not_stop_a_reader(result, tmp_path):
    def labels():
        loader = make_loader(result.folder, 4, view="transformers", trim=True)
        return [batch["labels"].tolist() for batch in loader]

    before = result.rows, labels()
    edit(result.folder, add_unknowns)
    assert (result.rows, labels()) == before
    for command in (
        ["verify"],
        ["inspect"],
        ["report", "--output", tmp_path / "report.html"],
        ["doctor", "--config", result.folder / "mindformers.yaml"],
    ):
        assert invoke(*command, result.folder).exit_code == 0
