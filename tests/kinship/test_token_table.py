import numpy as np
import pytest

from kinsift.kinship.common.token_table import TokenTable


def random_table(count, limit):
    rng = np.random.default_rng(count)
    tokens, numbers = rng.integers(1 << 62, size=count), rng.integers(1, limit, count, np.uint16)
    return tokens, numbers, TokenTable.build(tokens, numbers)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 17, 500, 30_000])
def test_every_token_gives_its_number(count):
    tokens, numbers, table = random_table(count, 60_000)
    assert table.numbers_of(tokens, 60_000).tolist() == numbers.tolist()


def test_other_tokens_are_mistaken_at_the_stated_rate_in_the_stated_room():
    limit, others = 8192, np.random.default_rng(1).integers(1 << 62, size=1_000_000)
    tokens, _, table = random_table(300_000, limit)
    assert np.mean(table.numbers_of(others, limit) > 0) == pytest.approx(limit / 2**24, rel=0.2)
    assert table.high.nbytes + table.low.nbytes < 3.6 * len(tokens)
