import pytest

from converters import MindshardError
from tests.support import DEMO, chat

TEXT, DIALOGUE = {"text": "你好"}, chat("你好", "再见")


def test_only_documents_get_the_chosen_end(converted):
    dialogue, document = converted([DIALOGUE, TEXT], document_end_id=1).samples
    assert (dialogue[0][-1], dialogue[1][-1]) == (DEMO.eos_id(),) * 2
    assert document == ([*DEMO.encode("你好"), 1],) * 2
    with pytest.raises(MindshardError, match="--document-end-id 99999 lies outside"):
        converted([TEXT], document_end_id=99999)
