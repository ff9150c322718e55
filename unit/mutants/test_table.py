from pathlib import Path

import pytest

import vmoperator
from unit.mutants.table import FOUND_BY_SIMULATION, MUTANTS


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.safeguard)
def test_each_mutant_still_changes_exactly_one_place(mutant):
    source = (Path(vmoperator.__file__).parent / mutant.file).read_text(encoding="utf-8")
    assert source.count(mutant.text) == 1
    compile(source.replace(mutant.text, mutant.without), mutant.file, "exec")


def test_those_that_the_simulation_must_find_exist():
    assert {mutant.safeguard for mutant in MUTANTS} >= FOUND_BY_SIMULATION
