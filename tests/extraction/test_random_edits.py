"""The short version of benchmarks/edit_soak.py."""

import pytest

from random_edits import check_random_edits

pytestmark = pytest.mark.slow


def test_nothing_is_computed_twice_and_the_store_equals_a_cold_build(small_models, tmp_path):
    # Eight rounds make every kind of edit twice.
    check_random_edits(tmp_path, small_models, seed=0, rounds=8)
