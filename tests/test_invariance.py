"""What a fitted model's scores must not depend on, over random schemas."""

import pytest

from tests import invariance

pytestmark = invariance.QUIET


@pytest.fixture(scope="module", params=range(20))
def case(request):
    return invariance.Case(request.param, invariance.MODELS[request.param % 4])


test_the_past_changes_scores = invariance.the_past_changes_scores
test_changing_the_future_changes_no_score = invariance.changing_the_future_changes_no_score
test_removing_the_future_changes_no_score = invariance.removing_the_future_changes_no_score
test_adding_to_the_future_changes_no_score = invariance.adding_to_the_future_changes_no_score
test_keys_and_storage_order_change_no_score = invariance.keys_and_storage_order_change_no_score
test_the_batch_changes_no_score = invariance.the_batch_changes_no_score
