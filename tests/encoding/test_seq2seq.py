from tests.support import DEMO, chat


def test_a_template_splits_before_the_last_answer_and_left_keeps_the_prompts_end(converted):
    record = chat("问题", "回答", "再问一次", "好")
    settings = {"target": "seq2seq", "template": "qa", "truncate": "left", "target_length": 4}
    [row] = converted([record], seq_length=3, **settings).rows
    assert row["input_ids"] == DEMO.encode("\n再问一次\n")[-3:]
    assert row["labels"] == [*DEMO.encode("好\n"), 2, -100]
