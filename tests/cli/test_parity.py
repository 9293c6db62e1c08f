from tests.support import SAMPLE, invoke


def test_a_digest_replaces_no_other_file(converted):
    manifest = converted(SAMPLE).folder / "manifest.json"
    before = manifest.read_bytes()
    result = invoke("parity", manifest.parent, "--write-digest", manifest)
    assert result.exit_code == 2 and "is no digest" in result.output
    assert manifest.read_bytes() == before
