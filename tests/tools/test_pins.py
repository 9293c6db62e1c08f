"""Our requirements against those of MindFormers: pip must have no reason to change a package."""

import pytest
from packaging.requirements import Requirement

from tools.compat.environments import changes, requirements

# From each release's metadata (for 1.5, its requirements.txt), without the lines that name no
# version, and without libraries that we do not use.
COMMON = "tqdm>=4.65.0 pyyaml>=6.0 numpy<2.0.0"
PINS = {
    "1.5.0": "sentencepiece>=0.2.0 pyarrow==19.0.0 tokenizers==0.21.0 datasets==2.18.0"
    " mindspore~=2.6.0rc1",
    "1.6.0": "sentencepiece>=0.2.0 pyarrow==19.0.0 tokenizers==0.21.0 datasets==2.18.0"
    " transformers==4.51.3 mindspore~=2.7.0rc1",
    "1.7.0": "sentencepiece>=0.2.0 pyarrow==19.0.0 tokenizers==0.21.0 datasets>=4.0.0"
    " transformers==4.51.3 mindspore~=2.7.1",
    "1.8.0": "sentencepiece>=0.2.0 pyarrow==19.0.0 datasets>=4.0.0 transformers==4.57.1"
    " mindspore~=2.7.2",
    "1.9.0": "sentencepiece>=0.2.0 pyarrow==19.0.0 datasets>=4.0.0 transformers==4.57.1"
    " mindspore~=2.9.0",
    "2.0.0": "sentencepiece>=0.2.1 pyarrow>=23.0.1 datasets>=4.0.0 transformers==4.57.1"
    " mindspore~=2.10.0",
    "2.1.0": "sentencepiece>=0.2.1 pyarrow>=23.0.1 datasets>=5.0.1 transformers>=5.3.0"
    " mindspore~=2.11.0",
}
LAST_BEFORE = {"2.0.0": "1.26.4"}  # of NumPy


@pytest.mark.parametrize("release", PINS)
def test_our_requirements_admit_what_mindformers_pins(release):
    ours = {r.name: r.specifier for r in map(Requirement, requirements("vision", "mindspore"))}
    for pin in map(Requirement, f"{COMMON} {PINS[release]}".split()):
        [bound] = pin.specifier
        version = LAST_BEFORE[bound.version] if bound.operator == "<" else bound.version
        assert ours[pin.name].contains(version, prereleases=True), pin


def test_make_compat_notices_a_changed_or_removed_package():
    before, after = {"a": "1", "b": "1", "c": "1"}, {"a": "1", "b": "2", "new": "1"}
    assert changes(before, after) == ["b 1 to 2", "c 1 to nothing"]
