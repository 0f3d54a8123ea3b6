"""A few fixed cases of each target of `fuzzer.py`."""

import fuzz_model
import pytest
from fuzzer import run_case
from numpy.testing import assert_array_equal

import taut


@pytest.mark.parametrize(
    ("target", "cases"),
    [("libsvm", 20), ("ngrams", 20), ("model", 40), ("sparse", 20), ("npy", 30), ("checkpoint", 8)],
)
def test_cases_are_handled_or_refused(tmp_path, target, cases):
    accepted = [run_case(target, 0, number, tmp_path) for number in range(cases)]
    assert any(accepted)
    assert target == "ngrams" or not all(accepted)


@pytest.mark.parametrize("kind", fuzz_model.KINDS)
def test_the_models_to_mutate_are_sound(tmp_path, kind):
    (file := tmp_path / "m.taut").write_bytes(
        fuzz_model.sealed(fuzz_model.document_of(kind, tmp_path))
    )
    _, X, _ = fuzz_model.KINDS[kind]
    assert_array_equal(taut.load(file).predict(X), fuzz_model.fitted(kind).predict(X))
