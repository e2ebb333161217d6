import json

import numpy as np
import pytest
from scipy.special import softmax

from rulekb.engine.rows import RowEngine
from rulekb.errors import OptionError, RulekbError
from rulekb.language import parse
from rulekb.model import (
    Attribute,
    AttributeType,
    ClassDefinition,
    Conclusion,
    Level,
    Match,
    Op,
    Rule,
    RuleBase,
    Selector,
    Span,
)

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

ATTRIBUTES = (
    Attribute("colour", AttributeType.NOMINAL, ("red", "green", "blue", "grey")),
    Attribute("size", AttributeType.ORDERED, ("small", "medium", "large", "huge")),
    Attribute("floor", AttributeType.INTEGER, low=0, high=3),
    Attribute("weight", low=0, high=0.3),
)
CLASSES = tuple(map(ClassDefinition, "abc"))


def create_session(rulebase, match=None):
    from rulekb.export.onnx import to_onnx

    model = to_onnx(rulebase, match)
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def generate_selector(rng):
    attribute = ATTRIBUTES[rng.integers(4)]
    values = attribute.values or ((0, 1, 2, 3) if attribute.name == "floor" else (0, 0.1, 0.2, 0.3))
    low, high = (values[i] for i in sorted(rng.choice(4, 2, replace=False)))
    forms = [(op, operands) for op in (Op.EQ, Op.NE) for operands in ((low,), (low, high), ())]
    if attribute.kind is not AttributeType.NOMINAL:
        forms += [(op, (low,)) for op in Op] + [(Op.EQ, (Span(low, high),))]
    op, operands = forms[rng.integers(len(forms))]
    ramp = (
        0 if attribute.is_categorical or op in (Op.EQ, Op.NE) else float(rng.choice([0, 0.25, 2]))
    )
    return Selector(attribute.name, op, operands, not operands or rng.random() < 0.2, ramp)


def generate_rules(rng, weighted, count):
    def generate_conclusions():
        if weighted:
            return tuple(
                Conclusion(str(c), round(rng.normal(), 2)) for c in rng.choice([*"abc"], 2)
            )
        return (Conclusion("ab"[rng.integers(2)]),)

    return tuple(
        Rule(
            f"r{i}",
            tuple(generate_selector(rng) for _ in range(rng.integers(4))),
            generate_conclusions(),
        )
        for i in range(count)
    )


def generate_values(rng):
    """Return shape (rows, attributes), with missing, unseen and out-of-range values."""
    values = rng.choice([-1, 0, 1, 2, 3, np.nan], (300, 4))
    values[:, 3] = rng.choice([-5, 0, 0.1, 0.15, 0.2, 0.3, 0.4, np.nan], 300)
    return values


def compute_engine_scores(rulebase, values):
    engine = RowEngine(rulebase)
    scores = engine.classify(values.T[[ATTRIBUTES.index(a) for a in engine.attributes]]).scores.T
    for index, attribute in enumerate(ATTRIBUTES):
        if attribute in engine.attributes and attribute.low is not None:
            scores[(values[:, index] < attribute.low) | (values[:, index] > attribute.high)] = (
                np.nan
            )
    return scores


@pytest.mark.parametrize("match", Match)
@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 6, 9, 20])
def test_the_network_gives_the_engines_scores(match, count):
    rng = np.random.default_rng(count)
    rules = generate_rules(rng, match is Match.EVIDENCE, count)
    rulebase = RuleBase("t", CLASSES, (Level(ATTRIBUTES, rules, (("b", -0.5),)),), match)
    values = generate_values(rng)
    scores, *probabilities = create_session(rulebase).run(None, {"values": values})
    assert scores == pytest.approx(compute_engine_scores(rulebase, values), abs=1e-9, nan_ok=True)
    if match is Match.EVIDENCE:
        assert probabilities[0] == pytest.approx(softmax(scores, axis=1), nan_ok=True)


def test_the_worked_example_of_1991():
    attributes = tuple(
        Attribute(f"x{i}", AttributeType.INTEGER, low=0, high=54) for i in range(1, 9)
    )
    tests = {"x1": Span(1, 3), "x2": 1, "x4": 0, "x6": Span(1, 7), "x8": 1}
    rule = Rule("r", tuple(Selector(x, Op.EQ, (v,)) for x, v in tests.items()), (Conclusion("a"),))
    rulebase = RuleBase("t", CLASSES, (Level(attributes, (rule,)),), Match.FLEXIBLE)
    event = {"values": np.array([[2.0, 4, 2, 1, 6, 10, 7, 5]])}
    assert create_session(rulebase).run(["scores"], event)[0][0] == pytest.approx([0.975, 0, 0])
    assert not create_session(rulebase, Match.STRICT).run(["scores"], event)[0].any()
    with pytest.raises(OptionError, match="flexible"):
        create_session(rulebase, Match.EVIDENCE)


def test_each_level_has_an_output_and_a_carry_has_an_input():
    rng = np.random.default_rng(0)
    first, second = (Level(ATTRIBUTES, generate_rules(rng, True, 5)) for _ in range(2))
    rulebase = RuleBase("t", CLASSES, (first, Level((), second.rules, carry=0.5)))
    values, previous = generate_values(rng), rng.normal(size=(300, 3))
    feed = {"values": values, "previous_2": previous}
    first_scores, final_scores = create_session(rulebase).run(["scores_1", "scores"], feed)
    single_level_scores = [
        compute_engine_scores(RuleBase("t", CLASSES, (level,)), values) for level in (first, second)
    ]
    assert first_scores == pytest.approx(single_level_scores[0], nan_ok=True)
    assert final_scores == pytest.approx(single_level_scores[1] + previous / 2, nan_ok=True)


def test_the_metadata_name_the_columns():
    session = create_session(RuleBase("t", CLASSES, (Level(ATTRIBUTES),)))
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["attributes"]) == ["colour", "size", "floor", "weight"]
    assert json.loads(metadata["values"])["size"] == ["small", "medium", "large", "huge"]
    assert json.loads(metadata["classes"]) == ["a", "b", "c"]


def test_ramps_multiply():
    rules = "attribute x: number class a class b rule r: if [x > 17 ± 16] [x < 30 ± 10] then a +2"
    values = np.array([[1], [17], [25], [np.nan]])
    scores = create_session(parse(rules)).run(["scores"], {"values": values})[0]
    assert scores[:, 0].tolist() == [0, 1, 2 * 0.75 * 0.75, 0]


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        ("attribute y = x * 2 rule s: if [y > 1] then b +1", "the derived attribute 'y'"),
        ("attribute y: number required", "the required attribute 'y'"),
        ("always rule s: if [x > 5] then b", "the always rule 's'"),
        ("rule s: if any of ([x < 0] [x > 5]) then b +1", "the group in the rule 's'"),
        ("otherwise b", "'otherwise'"),
        ("cost 3 when a is called b", "costs"),
    ],
)
def test_an_unsupported_construct_is_rejected(statement, construct):
    rules = f"attribute x: number class a class b rule r: if [x > 1] then a +1\n{statement}"
    with pytest.raises(RulekbError, match=f"cannot hold {construct}"):
        create_session(parse(rules))


def test_a_value_outside_its_declared_type_has_no_scores():
    rulebase = parse("""attribute pulse: integer attribute seen: date 1970-01-01..1970-01-31
        class a class b rule r: if [pulse > 90] [seen > 1970-01-02] then a +1""")
    values = np.array([[91, 30.5], [np.nan, np.nan], [90.5, 3], [91, 31]])
    for output in create_session(rulebase).run(None, {"values": values}):
        assert np.isnan(output).tolist() == [[False] * 2] * 2 + [[True] * 2] * 2
