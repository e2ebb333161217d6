"""On random tables, the default learner respects `max_conditions` and reports true statistics."""

import numpy as np
import pytest

from rulekb.language import format_rulebase, parse
from rulekb.learners.statistics import add_rule_statistics
from rulekb.learners.tables import learn_table


def generate_column(rng, row_count):
    column_type, is_missing = rng.integers(5), rng.random(row_count) < rng.choice([0, 0, 0.3, 0.97])
    if column_type < 2:
        is_missing[0] = False
        return np.where(
            is_missing, "", rng.integers(rng.choice([1, 2, 6, 400]), size=row_count).astype(str)
        )
    values = rng.normal(rng.choice([0, 1e6]), 10.0 ** rng.integers(-6, 6), row_count)
    return np.where(
        is_missing, np.nan, values.round(rng.integers(2)) if column_type == 2 else values
    )


@pytest.mark.parametrize("seed", range(25))
def test_random_table_gives_valid_rules(build_examples, classify_examples, seed):
    rng = np.random.default_rng(seed)
    row_count, class_count = rng.choice([3, 20, 31, 150, 2600]), rng.choice([2, 2, 3, 7])
    columns = {f"c{i}": generate_column(rng, row_count) for i in range(rng.integers(1, 6))}
    ranks = np.unique(columns["c0"], return_inverse=True)[1]
    is_informative = rng.random(row_count) < rng.choice([0, 0.8, 1])
    target = np.where(
        is_informative,
        ranks * class_count // (ranks.max() + 1),
        rng.integers(class_count, size=row_count),
    )
    target[:2] = 0, 1
    weights = rng.lognormal(0, 3, row_count) if rng.random() < 0.3 else None
    examples, limit = build_examples(target, weights, **columns), int(rng.choice([1, 2, 9, 60]))

    rulebase = learn_table(examples, max_conditions=limit, seed=seed).rulebase
    assert rulebase.condition_count <= limit
    assert parse(format_rulebase(rulebase)).levels == rulebase.levels
    assert np.isfinite(classify_examples(rulebase, examples).scores).all()
    for rule, remeasured in zip(
        rulebase.rules, add_rule_statistics(rulebase.rules, examples), strict=True
    ):
        assert rule.get_statistic("coverage") == pytest.approx(
            remeasured.get_statistic("coverage"), rel=0.05
        )
        assert rule.get_statistic("coverage") > 0
