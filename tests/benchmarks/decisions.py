"""Four models of the DMN Technology Compatibility Kit as rule files, and one against zen-engine."""

import json
import math
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl

import rulekb
from rulekb.engine.derived import compute_columns
from rulekb.io.tables.names import NameIndex
from rulekb.io.tables.records import RecordEncoder
from rulekb.language.printer import format_formula
from rulekb.model import Op, Origin, Span
from rulekb.model.dependencies import resolve_dependencies
from tests.benchmarks.harness import Result, measure_median_milliseconds, measure_median_seconds

MODEL_DIRECTORY = Path(__file__).with_name("decision_models")
ROW_COUNT = 1_000_000
PEER_ROW_COUNT = 10_000

# For each model: the stem of the rule file, and its names for the model's inputs and results.
# None stands for the label.
MODELS = {
    "0007-simpletable-P2": (
        "approval",
        {
            "Age": "age",
            "RiskCategory": "risk",
            "isAffordable": "affordable",
            "Approval Status": None,
        },
    ),
    "0115-sum-collect-hitpolicy": ("salary", {"NumOfYears": "years", "Salary": "salary"}),
    "0020-vacation-days": (
        "holidays",
        {"Age": "age", "Years of Service": "service", "Total Vacation Days": "holidays"},
    ),
    "0004-lending": (
        "lending",
        {
            "Age": "age",
            "MaritalStatus": "married",
            "EmploymentStatus": "work",
            "ExistingCustomer": "customer",
            "Income": "income",
            "Expenses": "expenses",
            "Repayments": "repayments",
            "ProductType": "product",
            "Amount": "amount",
            "Rate": "rate",
            "Term": "months",
            "CreditScore": "credit_score",
            "Bankrupt": "bankrupt",
            "ApplicationRiskScore": "points",
            "RequiredMonthlyInstallment": "instalment",
            "Pre-bureauRiskCategory": "early_risk",
            "Post-bureauRiskCategory": "late_risk",
            "Pre-bureauAffordability": "early_affordable",
            "Post-bureauAffordability": "late_affordable",
            "BureauCallType": "bureau_call",
            "Eligibility": "eligibility",
            "Strategy": "strategy",
            "Routing": "routing",
            "Adjudication": "adjudication",
        },
    ),
}


def run(data_directory):
    for model in MODELS:
        yield check_conformance(data_directory, model)
    yield from compare_with_zen()


def check_conformance(data_directory, model):
    """Count the results of the kit's test cases for `model` that the rule file reproduces."""
    stem, names = MODELS[model]
    kb, matches = rulekb.open(MODEL_DIRECTORY / f"{stem}.rules"), []
    attributes = kb.rulebase.attributes_by_name
    inputs = [attribute for attribute in attributes.values() if not attribute.is_derived]
    document = ElementTree.parse(data_directory / "decisions" / f"{model}-test-01.xml")
    for test_case in document.iterfind("{*}testCase"):
        case = {
            names[node.get("name")]: node.findtext("{*}value")
            for input_node in test_case.iterfind("{*}inputNode")
            for node in input_node.iter()
            if node.get("name") in names
        }
        values = RecordEncoder(inputs, inputs).encode_record(case).values[:, None]
        for result_node in test_case.iterfind("{*}resultNode"):
            expected = result_node.findtext("{*}expected/{*}value")
            if (attribute := attributes.get(names[result_node.get("name")])) is None:
                matches.append(kb.ask(case).label == expected.lower())
                continue
            columns = compute_columns(kb.rulebase, [attribute], inputs, values, decided_only=True)
            encode = NameIndex(attribute.values).find_index if attribute.is_categorical else float
            matches.append(math.isclose(columns[0, 0], encode(expected), rel_tol=1e-11))
    return Result(f"{model}, results as expected", sum(matches), at_least=max(1, len(matches)))


def generate_applicants(rulebase, row_count):
    rng = np.random.default_rng(0)
    categorical = (a for a in rulebase.attributes if a.is_categorical and not a.is_derived)
    ranges = {
        "age": (18, 80),
        "income": (2000, 12_000),
        "expenses": (500, 3000),
        "repayments": (0, 1000),
        "amount": (5000, 400_000),
        "months": (60, 361),
        "credit_score": (500, 750),
    }
    return pl.DataFrame(
        {
            a.name: pl.Series(a.values).gather(rng.integers(len(a.values), size=row_count))
            for a in categorical
        }
        | {name: rng.integers(low, high, row_count) for name, (low, high) in ranges.items()}
        | {"rate": rng.uniform(0.01, 0.09, row_count).round(4)}
    )


def build_zen_graph(rulebase):
    """Translate the rules for zen-engine: a decision table or expression per derived attribute."""
    attributes, nodes = rulebase.attributes_by_name, []

    def translate_selector(selector):
        attribute, operand = attributes[selector.attribute], selector.values[0]
        if isinstance(operand, Span):
            return f"[{operand.low}..{operand.high}]"
        if not attribute.is_categorical:
            return f"{selector.op} {operand}"
        index = attribute.values.index(operand)
        categories = {Op.LE: attribute.values[: index + 1], Op.GE: attribute.values[index:]}
        return ", ".join(map(json.dumps, categories.get(selector.op, selector.values)))

    def add_node(node_type, **content):
        name = f"node{len(nodes)}"
        content = {"passThrough": True, **content}
        nodes.append({"id": name, "name": name, "type": node_type, "content": content})

    def add_expression(name, text):
        add_node("expressionNode", expressions=[{"id": name, "key": name, "value": text}])

    add_node("inputNode")
    dependencies = resolve_dependencies(rulebase, ["strategy", "routing"])
    for attribute in (dependency for dependency in dependencies if dependency.is_derived):
        name, is_total = attribute.name, attribute.origin is Origin.TOTAL
        if attribute.formula:
            add_expression(name, format_formula(attribute.formula))
            continue
        rules = [rule for rule in rulebase.rules if rule.assignments and rule.subject == name]
        tested = dict.fromkeys(selector.attribute for rule in rules for selector in rule.selectors)
        rows = [
            (
                {s.attribute: translate_selector(s) for s in rule.selectors},
                rule.assignments[0].value,
            )
            for rule in rules
        ]
        if attribute.default is not None:
            rows.append(({}, attribute.default))
        add_node(
            "decisionTableNode",
            hitPolicy="collect" if is_total else "first",
            outputPath="terms" if is_total else None,
            inputs=[{"id": field, "name": field, "field": field} for field in tested],
            outputs=[{"id": name, "name": name, "field": name}],
            rules=[
                {"_id": str(index), **dict.fromkeys(tested, ""), **cells, name: json.dumps(value)}
                for index, (cells, value) in enumerate(rows)
            ],
        )
        if is_total:
            add_expression(name, f"sum(map(terms, #.{name}))")
    add_expression("label", 'strategy == "decline" ? "decline" : routing')
    add_node("outputNode")
    edges = [
        {"id": f"edge{index}", "sourceId": f"node{index - 1}", "targetId": f"node{index}"}
        for index in range(1, len(nodes))
    ]
    return json.dumps({"nodes": nodes, "edges": edges})


def compare_with_zen():
    """Compare the labels and the rows per second on the lending model."""
    import zen

    kb = rulekb.open(MODEL_DIRECTORY / "lending.rules")
    table = generate_applicants(kb.rulebase, ROW_COUNT)
    rate = ROW_COUNT / measure_median_seconds(lambda: kb.classify(table))
    decision = zen.ZenEngine().create_decision(build_zen_graph(kb.rulebase))
    cases = table[:PEER_ROW_COUNT].to_dicts()
    decision.evaluate(cases[0])
    start = time.perf_counter()
    zen_labels = [decision.evaluate(case)["result"]["label"] for case in cases]
    zen_rate = len(cases) / (time.perf_counter() - start)
    agreement = np.mean(kb.classify(table[:PEER_ROW_COUNT]).labels == zen_labels)
    yield Result("lending, labels the same as zen-engine's", 100 * agreement, "%", at_least=100)
    note = f"{rate:,.0f} rows/s on a million; zen-engine {zen_rate:,.0f} on {PEER_ROW_COUNT:,}"
    yield Result(
        "lending, rate against zen-engine", rate / zen_rate, "times", at_least=100, note=note
    )
    yield Result(
        "lending, one query", measure_median_milliseconds(kb.ask, cases[:500]), "ms", at_most=1
    )

    rng = np.random.default_rng(1)
    incomplete_table = table.with_columns(
        pl.when(pl.Series(rng.random(ROW_COUNT) > 0.02)).then(column).alias(column.name)
        for column in table
    )
    rate = ROW_COUNT / measure_median_seconds(lambda: kb.classify(incomplete_table), run_count=1)
    note = f"{rate:,.0f} rows/s"
    yield Result("lending, 2% of the cells missing", rate / zen_rate, "times", note=note)
