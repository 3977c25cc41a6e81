"""Cases that the generator writes with the installed libraries pass the tests of the stored ones."""

import pytest

from tests.metrics.test_shap import test_values_are_those_that_the_writing_library_gave as check_shap
from tests.parsers import test_corpus
from tests.support import new_cases
from tests.support.corpus import Case


@pytest.mark.parametrize("recipe", new_cases.RECIPES, ids=lambda recipe: recipe.name)
def test_a_new_case_passes_the_corpus_tests(recipe, tmp_path):
    new_cases.main([recipe.name], tmp_path)
    case = Case(recipe.name, tmp_path)
    test_corpus.test_scores(case)
    test_corpus.test_nothing_foreign_is_reported(case)
    checks = {
        "raw": test_corpus.test_raw_outputs,
        "importance": test_corpus.test_importances,
        "labels": test_corpus.test_labels,
        "shap": check_shap,
    }
    for field, check in checks.items():
        if case.expected.get(field):
            check(case)


def test_a_case_that_exists_is_kept(tmp_path):
    (folder := tmp_path / new_cases.RECIPES[0].name).mkdir()
    new_cases.main([folder.name], tmp_path)
    assert not list(folder.iterdir())
