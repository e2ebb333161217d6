"""Export of a rule base as an ONNX model that maps attribute values to class scores.

The model has the engine's layers: selectors, then rules, then classes. Index lists of unequal
length are padded with an extra selector that always holds, or an extra rule that never fires.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rulekb.engine.scoring import Scorer, resolve_match_mode
from rulekb.errors import RulekbError
from rulekb.model import Attribute, Group, Match, RuleBase
from rulekb.model.dependencies import find_label_dependencies
from rulekb.model.intervals import selector_to_intervals
from rulekb.model.pixels import Array
from rulekb.model.validity import (
    build_range_selector,
    list_bounded_attributes,
    list_integer_attributes,
)

try:
    from onnx import TensorProto, helper, numpy_helper
except ModuleNotFoundError:
    raise RulekbError('ONNX export needs an extra: pip install "rulekb[onnx]"') from None

_OPSET, _IR_VERSION = 18, 8
_ZERO, _ONE, _LAST_AXIS = np.array(0.0), np.array(1.0), np.array([-1])


def to_onnx(rulebase: RuleBase, match: Match | None = None) -> bytes:
    """Return a serialised model from `values` (cases, attributes) to `scores` (cases, classes).

    All tensors are doubles. Each level n before the last has the output `scores_n`, and a level
    that carries scores has the input `previous_n`. Evidence matching adds `probabilities`.
    `match` overrides the rule base's matching mode. The metadata name the columns. The scores
    are NaN for a row with a value that does not fit its declared type.
    """
    match, class_count = resolve_match_mode(rulebase, match), len(rulebase.classes)
    attributes = [attribute for attribute in rulebase.attributes if not attribute.is_derived]
    if construct := next(_iter_unsupported_constructs(rulebase), None):
        advice = "" if rulebase.image else '; `format="sql"` supports it'
        raise RulekbError(
            f"ONNX gives only the scores of plain rules, and cannot hold {construct}{advice}"
        )
    if not attributes:
        raise RulekbError("these rules declare no attribute, so a network would have no input")
    graph, input_widths = _GraphBuilder(), {"values": len(attributes)}
    outputs: list[str] = []
    is_invalid = _add_type_check(graph, rulebase, attributes)
    for number in range(1, len(rulebase.levels) + 1):
        scorer = Scorer(rulebase, number - 1, match, np.float64, attributes)
        scores = _add_class_scores(graph, scorer)
        if scorer.carry:
            input_widths[f"previous_{number}"] = class_count
            carried = graph.add_node("Mul", f"previous_{number}", np.array(float(scorer.carry)))
            scores = graph.add_node("Add", scores, carried)
        if is_invalid:
            scores = graph.add_node("Where", is_invalid, np.array(np.nan), scores)
        name = "scores" if number == len(rulebase.levels) else f"scores_{number}"
        outputs.insert(0, graph.add_node("Identity", scores, output=name))
    if match is Match.EVIDENCE:
        outputs.insert(1, graph.add_node("Softmax", "scores", output="probabilities", axis=1))

    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "rules",
            [_declare_matrix(name, width) for name, width in input_widths.items()],
            [_declare_matrix(name, class_count) for name in outputs],
            graph.constants,
        ),
        producer_name="rulekb",
        doc_string=rulebase.title,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    metadata = {
        "match": str(match),
        "attributes": json.dumps([attribute.name for attribute in attributes]),
        "values": json.dumps({a.name: a.values for a in attributes if a.is_categorical}),
        "classes": json.dumps(rulebase.class_names),
    }
    helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def _iter_unsupported_constructs(rulebase: RuleBase) -> Iterator[str]:
    """Describe each construct that affects a label but cannot be expressed as class scores."""
    for attribute in find_label_dependencies(rulebase):
        if attribute.is_derived or attribute.required:
            kind = "derived" if attribute.is_derived else "required"
            yield f"the {kind} attribute {attribute.name!r}"
    for rule in (rule for rule in rulebase.enabled_rules if rule.conclusions):
        if rule.always:
            yield f"the always rule {rule.name!r}"
        if any(isinstance(condition, Group) for condition in rule.selectors):
            yield f"the group in the rule {rule.name!r}"
    if rulebase.otherwise is not None:
        yield "'otherwise'"
    if rulebase.costs:
        yield "costs"


class _GraphBuilder:
    """Collects the `nodes` and `constants` of a graph in topological order."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(
        self, operator: str, *inputs: str | Array, output: str = "", **attributes: Any
    ) -> str:
        """Add a node and return its output's name. An array in `inputs` becomes a constant."""
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def reduce_last_axis(self, reduction: str, tensor: str) -> str:
        """Reduce `tensor` by `reduction`, which is Min, Max, Sum or Prod."""
        return self.add_node(f"Reduce{reduction}", tensor, _LAST_AXIS, keepdims=0)

    def reduce_groups(
        self, reduction: str, tensor: str, groups: Sequence[Sequence[int]], padding: int
    ) -> str:
        """Reduce each of `groups` of columns of `tensor`. The column `padding` is neutral."""
        gathered = self.add_node("Gather", tensor, _pad_indices(groups, padding), axis=1)
        return self.reduce_last_axis(reduction, gathered)

    def _add_constant(self, array: Array) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _add_type_check(graph: _GraphBuilder, rulebase: RuleBase, inputs: Sequence[Attribute]) -> str:
    """Add the mask, of shape (cases, 1), of rows with invalid `inputs`, or return ""."""
    tested, node = find_label_dependencies(rulebase), graph.add_node
    bounded, integers = (
        list_bounded_attributes(rulebase, tested),
        list_integer_attributes(tested),
    )
    if not (bounded or integers):
        return ""
    bounds = np.tile([-np.inf, np.inf], (len(inputs), 1))
    for attribute in bounded:
        (interval,) = selector_to_intervals(build_range_selector(attribute), attribute)
        bounds[inputs.index(attribute)] = interval
    is_integer = np.array([a in integers for a in inputs])
    is_fraction = node("And", node("Less", node("Floor", "values"), "values"), is_integer)
    low, high = bounds.T
    is_outside = node("Or", node("Less", "values", low), node("Greater", "values", high))
    indicators = node("Where", node("Or", is_fraction, is_outside), _ONE, _ZERO)
    return node("Greater", node("ReduceMax", indicators, _LAST_AXIS), _ZERO)


def _add_class_scores(graph: _GraphBuilder, scorer: Scorer) -> str:
    """Add the class scores of one level, of shape (cases, classes)."""
    degrees = _add_rule_degrees(graph, scorer)
    rule_count, class_count = len(scorer.rules), len(scorer.priors)
    rule_indices, class_indices = scorer.terms.T
    if scorer.match is Match.EVIDENCE:
        weights = np.zeros((rule_count + 1, class_count))
        np.add.at(weights, (rule_indices, class_indices), scorer.weights)
        return graph.add_node("Add", graph.add_node("MatMul", degrees, weights), scorer.priors)
    degrees = graph.add_node("Mul", degrees, np.r_[np.ones(rule_count), 0])  # Zero the padding.
    covers = [rule_indices[class_indices == index].tolist() for index in range(class_count)]
    return graph.reduce_groups("Max", degrees, covers, rule_count)


def _add_rule_degrees(graph: _GraphBuilder, scorer: Scorer) -> str:
    """Add the degree to which each rule fires, of shape (cases, rules + 1 for padding)."""
    program = scorer.program
    always_true = len(program.selectors)
    rules = [range(*span) for span in pairwise(program.offsets[: len(scorer.rules) + 1])]
    degrees = _add_selector_degrees(graph, scorer)
    if scorer.match is not Match.FLEXIBLE:
        return graph.reduce_groups("Prod", degrees, [*rules, []], always_true)
    # In flexible matching, a rule loses the shortfall of its worst selector on each attribute.
    columns = program.selectors[:, 0]
    groups_by_rule = [
        [[index for index in rule if columns[index] == column] for column in set(columns[rule])]
        for rule in rules
    ]
    groups = [group for rule_groups in groups_by_rule for group in rule_groups]
    worst = graph.reduce_groups("Min", degrees, [*groups, []], always_true)
    members = [range(*span) for span in pairwise(np.cumsum([0, *map(len, groups_by_rule)]))]
    shortfalls = graph.add_node("Sub", _ONE, worst)
    total = graph.reduce_groups("Sum", shortfalls, [*members, []], len(groups))
    mean = graph.add_node("Div", total, np.array(float(scorer.attribute_count)))
    return graph.add_node("Sub", _ONE, mean)


def _add_selector_degrees(graph: _GraphBuilder, scorer: Scorer) -> str:
    """Add each selector's degree, of shape (cases, selectors + 1 for padding).

    A degree is 0 or 1 unless the selector is a ramp or matching is flexible.
    """
    program, node = scorer.program, graph.add_node
    full_interval, empty_interval = len(program.bounds), len(program.bounds) + 1
    bounds = np.vstack([program.bounds, [-np.inf, np.inf] * 2, [np.inf, -np.inf] * 2])
    column, start, stop, holds_on_missing, is_categorical = np.vstack(
        [program.selectors, (0, full_interval, full_interval + 1, True, False)]
    ).T
    intervals = _pad_indices(list(map(range, start, stop)), empty_interval)
    low, high, near_low, near_high = np.moveaxis(bounds[intervals], -1, 0)

    x = node("Gather", "values", column[:, None], axis=1)  # (cases, selectors, 1)
    inside = node("And", node("GreaterOrEqual", x, low), node("LessOrEqual", x, high))
    holds = node("Or", inside, node("And", node("IsNaN", x), holds_on_missing[:, None] > 0))
    degree_outside: str | Array = _ZERO
    if scorer.match is Match.FLEXIBLE:
        distance = node("Max", node("Sub", near_low, x), node("Sub", x, near_high))
        degree = node("Sub", _ONE, node("Div", distance, np.r_[program.extents, 1][:, None]))
        has_distance = node("GreaterOrEqual", x, np.where(is_categorical, 0, -np.inf)[:, None])
        is_near = node("And", has_distance, node("Greater", degree, _ZERO))
        degree_outside = node("Where", is_near, degree, _ZERO)
    degrees = node("Where", holds, _ONE, degree_outside)
    midpoint, width, if_missing = np.vstack([program.ramps, (0, 0, 0)]).T[..., None]
    if width.any() and scorer.match is not Match.STRICT:
        offset = node("Div", node("Sub", x, midpoint), np.where(width, width, 1))
        ramp = node("Min", node("Max", node("Add", offset, np.array(0.5)), _ZERO), _ONE)
        ramp = node("Where", node("IsNaN", x), if_missing, ramp)
        degrees = node("Where", width != 0, ramp, degrees)
    return graph.reduce_last_axis("Max", degrees)


def _pad_indices(groups: Sequence[Sequence[int]], padding: int) -> Array:
    table = np.full((len(groups), max(1, *map(len, groups))), padding, np.int64)
    for row, group in zip(table, groups, strict=True):
        row[: len(group)] = group
    return table


def _declare_matrix(name: str, width: int) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["cases", width])
