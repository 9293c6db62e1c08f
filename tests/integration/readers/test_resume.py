"""A job that stops within an epoch, and goes on with another number of cards."""

import pytest

from converters import MindshardError
from converters.readers.mindspore import make_dataset
from converters.readers.pytorch import make_loader
from tests.integration.readers.test_order import native, numbers
from tests.readers.test_resume import joined
from tests.support import write_foreign

# Saved by the first release: rank 1 of 2, after three batches of the second epoch.
RELEASED_STATE = {
    "rows": 41,
    "batch_size": 4,
    "shuffle": True,
    "seed": 3,
    "world_size": 2,
    "rank_rule": "stride",
    "epoch": 1,
    "start_step": 3,
}
JOB = {"shuffle": True, "seed": 3}


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbered") / "x.mindrecord"
    return write_foreign(path, [{"n": [n]} for n in range(41)])


def test_the_rest_keeps_mindspores_order_and_the_next_epoch_is_whole(numbered):
    order = joined(native(numbered, 1, 2, 3, 0, 1)[1])
    for rank in range(3):
        rest = order[24:][rank::3]
        expected = [rest[0:2], rest[2:4], [*rest, order[24]][4:6]]  # 17 rows on 3 ranks wrap by one
        next_epoch = native(numbered, 2, 3, 3, rank, 3)[2]
        loader = make_loader(numbered, 2, rank=rank, world_size=3, **JOB)
        loader.load_state_dict(RELEASED_STATE)
        loader.set_epoch(1)
        assert numbers(loader) == expected
        loader.set_epoch(2)
        assert numbers(loader) == next_epoch
        assert loader.state_dict()["start_step"] == len(next_epoch)
        ranks = {"rank": rank, "world_size": 3}
        dataset = make_dataset(numbered, 2, state=RELEASED_STATE, epochs=2, **ranks, **JOB)
        assert numbers(dataset) == expected + next_epoch


def test_a_released_state_resumes_on_the_same_cards(numbered):
    loader = make_loader(numbered, 4, rank=1, world_size=2, **JOB)
    loader.load_state_dict(RELEASED_STATE)
    assert numbers(loader) == native(numbered, 4, 2, 3, 1, 2)[1][3:]
    other = make_loader(numbered, 4, rank=1, world_size=2, trainer="pynative", **JOB)
    with pytest.raises(MindshardError, match="saved with trainer='graph'"):
        other.load_state_dict(RELEASED_STATE)


def test_the_step_alone_cannot_resume_an_epoch_that_was_dealt_anew(numbered):
    loader = make_loader(numbered, 2, world_size=1, **JOB)
    loader.load_state_dict(RELEASED_STATE)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    with pytest.raises(MindshardError, match="whole state"):
        make_dataset(numbered, 2, epoch=state["epoch"], start_step=state["start_step"], **JOB)
    assert numbers(make_dataset(numbered, 2, world_size=1, state=state, **JOB)) == numbers(batches)
