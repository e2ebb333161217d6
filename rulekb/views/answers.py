"""Render the answers to queries about one case: its label, what-ifs and counterfactuals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rulekb.display import format_hint
from rulekb.io.tables.cells import format_cell
from rulekb.io.tables.records import Value
from rulekb.model import Match, Mutability
from rulekb.model.dependencies import collect_formula_operands
from rulekb.names import join_names, pluralize
from rulekb.queries.answers import Answer, Counterfactual, WhatIf
from rulekb.views.conditions import list_condition_results
from rulekb.views.explanation import render_conditions, render_explanation, render_verdict
from rulekb.views.phrases import format_attribute_value, format_percent, format_weight
from rulekb.views.style import (
    create_table,
    left_column,
    render_class_label,
    render_heading,
    render_text,
    right_column,
)

_MAX_CLASSES_SHOWN = 4
_MAX_RULES_SHOWN = 10


def render_answer(answer: Answer, full: bool = False) -> RenderableType:
    """Render the explanation, with notes on omitted and ignored names. `full` shows all."""
    return render_explanation(answer, answer.rulebase, full, list(_iter_input_notes(answer, full)))


def render_what_if(what_if: WhatIf, full: bool = False) -> RenderableType:
    """Render the changes of a what-if or counterfactual, and their effect on the scores."""
    before, after, rulebase = what_if.before, what_if.after, what_if.before.rulebase
    if not what_if.changes:
        return Group(render_verdict(before, rulebase), render_text("That is its label already."))
    title, alternatives = "Changed", []
    if isinstance(what_if, Counterfactual):
        title = f"The smallest change{'' if what_if.proven else ' found'} that gives {after.label}"
        alternatives = [_render_alternative(other, after.label) for other in what_if.alternatives]
    # Strict scores, and scores that were overridden, say less than the new label's explanation.
    if before.match is Match.STRICT or any(a.override or a.otherwise for a in (before, after)):
        effects: list[RenderableType] = [render_explanation(after, rulebase, full)]
    else:
        effects = [_render_score_changes(what_if, full), *_render_rule_changes(what_if, full)]
    notes = list(_iter_input_notes(after, full))
    return Group(
        Text.assemble(("Before: ", "bold"), render_verdict(before, rulebase)),
        Text.assemble(("After:  ", "bold"), render_verdict(after, rulebase)),
        render_heading(title),
        _render_value_changes(what_if),
        "",
        *effects,
        *([render_heading("Or instead"), *alternatives] if alternatives else []),
        *([render_text("\n".join(("", *notes)))] if notes else []),
    )


def render_no_counterfactual(
    answer: Answer, to: str | None, fixed: Sequence[str]
) -> RenderableType:
    """Report that no change gives the class `to`, or any other, with `fixed` unchanged."""
    condition = f" with {join_names(fixed)} fixed" if fixed else ""
    lines = [f"No change was found that gives {to or 'another class'}{condition}."]
    if limited := [a.name for a in answer.rulebase.attributes if a.change is not Mutability.FREE]:
        lines.append(f"The rules limit how {join_names(limited)} may change.")
    return Group(render_verdict(answer, answer.rulebase), *map(render_text, lines))


def _render_value_changes(what_if: WhatIf) -> Table:
    """Render the changed inputs, and then the derived attributes that changed as a result."""
    before, after, rulebase = what_if.before, what_if.after, what_if.before.rulebase
    table = create_table(*map(left_column, ("Attribute", "From", "To")))
    tested = {
        *collect_formula_operands(rulebase),
        *(selector.attribute for rule in rulebase.rules for selector in rule.leaf_selectors),
        *(attribute.name for attribute in rulebase.attributes if attribute.required),
    }
    for name, old, new in what_if.changes:
        old_text = "not given" if name in before.not_given else _format_value(old)
        table.add_row(
            render_text(name, "cyan"),
            render_text(old_text if name in tested else "(no rule tests it)"),
            render_text(_format_value(new), "bold"),
        )
    for name in (name for name in before.chain if name in after.chain):
        old_text, new_text = (
            format_attribute_value(state.value, rulebase.attributes_by_name[name], state.span)
            for state in (before.chain[name], after.chain[name])
        )
        if old_text != new_text:
            table.add_row(
                *(render_text(text, "dim") for text in (f"so {name}", old_text, new_text))
            )
    return table


def _render_alternative(alternative: Counterfactual, main_label: str | None) -> Text:
    changes = join_names(
        f"{name} from {_format_value(old)} to {_format_value(new)}"
        for name, old, new in alternative.changes
    )
    label = alternative.after.label
    return render_text(changes if label == main_label else f"{changes}, for {label}")


def _format_value(value: Value) -> str:
    return format_cell(value) or "missing"


def _render_score_changes(what_if: WhatIf, full: bool) -> Table:
    before, after, deltas = what_if.before, what_if.after, what_if.moved
    old, new = before.probabilities, after.probabilities
    titles = ["Before", "After", "Moved", *(["Probability"] if old else [])]
    table = create_table(left_column("Class"), *map(right_column, titles))
    ranked = sorted(deltas, key=lambda name: (name != before.best, -after.scores[name]))
    for name in ranked[: None if full else _MAX_CLASSES_SHOWN]:
        scores = before.scores[name], after.scores[name], deltas[name]
        cells = [format_weight(score, 2 if old else 4) for score in scores]
        if old and new:
            cells.append(f"{format_percent(old[name])} → {format_percent(new[name])}")
        table.add_row(render_class_label(before.rulebase, name), *cells)
    return table


def _render_rule_changes(what_if: WhatIf, full: bool) -> list[RenderableType]:
    """Render the rules whose contributions to the scores changed, the largest change first."""
    before, after = what_if.before, what_if.after
    deltas: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for sign, answer in ((-1, before), (1, after)):
        for term in answer.contributions:
            if term.kind == "rule":
                deltas[term.source][term.class_name] += sign * term.amount
    sizes = {name: max(map(abs, by_class.values())) for name, by_class in deltas.items()}
    names = sorted((name for name in sizes if sizes[name] > 1e-9), key=lambda name: -sizes[name])
    if not names:
        return [render_text("\nThe same rules count as before.", "dim")]
    old, new = ({t.rule.name: t for t in answer.levels[-1].rules} for answer in (before, after))
    attributes = before.rulebase.attributes_by_name
    table = create_table(*map(left_column, ("Rule", "", "Conditions", "Effect")))
    shown = names[: None if full else _MAX_RULES_SHOWN]
    for name in shown:
        if before.match is Match.EVIDENCE:
            event = "had fired" if name not in new else "by degree" if name in old else "now fires"
            effects = [f"{label} {format_weight(delta)}" for label, delta in deltas[name].items()]
        else:
            event = "now nearest" if name not in old else "" if name in new else "was nearest"
            effects = [f"{label} {delta:+.4f}" for label, delta in deltas[name].items()]
        conditions = list_condition_results((new.get(name) or old[name]).members, attributes)
        table.add_row(
            render_text(name), event, render_conditions(conditions), render_text("\n".join(effects))
        )
    if omitted_count := len(names) - len(shown):
        hint = format_hint("--all lists them", ".to_dict() lists them")
        table.add_row("…", "", render_text(pluralize(omitted_count, "more rule") + hint, "dim"))
    return [render_heading("Rules that moved the scores"), table]


def _iter_input_notes(answer: Answer, full: bool) -> Iterator[str]:
    max_names = 10**6 if full else 8
    if answer.not_given:
        yield f"Not given, and taken as missing: {join_names(answer.not_given, max_names)}."
    if answer.needed:
        yield f"Needed to settle the label: {join_names(answer.needed, 10**6)}."
    elif answer.could_change:
        names = join_names(answer.could_change, max_names)
        yield f"One value alone could change the label: {names}."
    elif answer.not_given:
        article = "a" if answer.label is None else "another"
        yield f"No one value of these alone would give {article} class."
    if answer.ignored:
        yield f"Not in the rules, and ignored: {join_names(answer.ignored, max_names)}."
