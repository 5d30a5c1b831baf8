import itertools
from collections import defaultdict

import numpy as np
import pytest

from svhn.models import decoding
from svhn.models.decoding import BLANK
from tests.svhn.format1 import EDGE_CASES


def columns_of(path):
    return np.eye(11)[[BLANK if symbol == "-" else int(symbol) for symbol in path]]


@pytest.mark.parametrize("seed", range(5))
def test_column_readings_equal_the_sum_over_all_paths(seed):
    classes = [0, 1, 7, BLANK]
    columns = np.zeros((5, 11))
    columns[:, classes] = np.random.default_rng(seed).dirichlet([0.5] * 4, 5)
    expected = defaultdict(float)
    for path in itertools.product(classes, repeat=5):
        number = "".join(str(symbol) for symbol, _ in itertools.groupby(path) if symbol != BLANK)
        expected[number] += columns[range(5), path].prod()
    assert decoding.from_columns(columns, beam=1000, floor=1e-30) == pytest.approx(expected)
    best = max(filter(None, expected), key=expected.get)
    assert decoding.most_probable(decoding.from_columns(columns), 5)[0] == best


@pytest.mark.parametrize("seed", range(5))
def test_slot_readings_find_the_most_probable_whole_number(seed):
    rng = np.random.default_rng(seed)
    lengths, digits = rng.dirichlet([1] * 5) * [1, 1, 1, 1, 0], rng.dirichlet([0.2] * 11, 3)
    expected = {
        "".join(map(str, number)): lengths[n] * digits[range(n), number].prod()
        for n in (1, 2, 3)
        for number in itertools.product(range(10), repeat=n)
    }
    number, probability = decoding.most_probable(decoding.from_slots(lengths, digits), 3)
    assert number == max(expected, key=expected.get)
    assert probability == pytest.approx(expected[number])


@pytest.mark.parametrize("number", EDGE_CASES)
def test_zeros_survive_and_long_numbers_are_flagged(number):
    expected = number if len(number) <= 5 else "13545+"
    slots = decoding.from_slots(np.eye(7)[len(number)], np.eye(11)[decoding.encode([number], 5)[0]])
    columns = decoding.from_columns(columns_of("-".join(number)))
    assert decoding.most_probable(slots, 5) == decoding.most_probable(columns, 5) == (expected, 1.0)


def test_doubt_about_a_long_numbers_digits_does_not_shorten_it():
    readings = {"12345": 0.4, "123456": 0.35, "123458": 0.25}
    assert decoding.most_probable(readings, 5) == ("12345+", pytest.approx(0.6))
    assert decoding.most_probable(readings, 6) == ("12345", 0.4)


def test_views_vote_for_numbers_however_they_are_aligned():
    readings = decoding.from_views(np.stack([columns_of(path) for path in ("1-2-", "-122", "7--2")]))
    assert decoding.most_probable(readings, 5) == ("12", pytest.approx(2 / 3))
    assert decoding.most_probable(decoding.from_columns(columns_of("---")), 5) == ("", 0.0)
