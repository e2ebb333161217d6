"""Seeded random rule bases that use every part of the model, with names that need quoting."""

from dataclasses import replace
from random import Random

from rulekb.features.catalogue import NOVELTY_STEPS, RECIPES, SPATIAL_STEPS
from rulekb.language.tokens import KEYWORDS
from rulekb.model import (
    Assignment,
    Attribute,
    AttributeType,
    ClassDefinition,
    Comments,
    Conclusion,
    Cost,
    Formula,
    Group,
    ImageSpec,
    Level,
    Match,
    Mutability,
    NoveltyBounds,
    Op,
    Origin,
    PixelSize,
    Profile,
    Recipe,
    Rule,
    RuleBase,
    RuleTest,
    Selector,
    Span,
    UnknownTests,
)
from rulekb.model.comments import InlineComment

NAMES = [
    *sorted(KEYWORDS),
    *("a", "b", "x1", "_x", "hours-per-week", "x-1", "two words"),
    *("1", "007", "-1.5", "1e5", "5more"),
    *("größe", "温度", "तापमान", "حرارة", "🙂"),
    *("O'Brien", 'say "hi"', "back\\slash", "#1", "[red]", "a\nb", "a\tb", "a\u2028b"),
    *("2024-01-01", "1..2", "a,b", "x; DROP TABLE data; --", "v", "source"),
    "a rather long name that helps to push a line past the width of the page",
]
COMMENTS = [
    *("plain", "", "  indented", "#tight", "#-----", "# # two"),
    *('with "quote', "rule x:", "温度"),
]
NUMERIC_TYPES = (AttributeType.NUMBER, AttributeType.INTEGER)


def generate_rulebase(seed, images=None, match=None, extended=False):
    """Return a random rule base. `images` and `match` are random too unless they are given.

    `extended` adds groups, ramps, derived attributes, traits, costs, tests and pixel sizes.
    """
    rng = Random(seed)
    images = rng.random() < 0.5 if images is None else images
    generator_class = _ExtendedGenerator if extended else _BasicGenerator
    return generator_class(rng, images, match or rng.choice(list(Match))).make_rulebase()


def generate_large_rulebase(count, match=Match.EVIDENCE, seed=0):
    """Return `count` rules like a learner's, each with three selectors and statistics."""
    rng = Random(seed)
    attributes = tuple(Attribute(f"measure_{index}", low=0, high=100) for index in range(40))
    classes = tuple(ClassDefinition(f"kind_{index}") for index in range(8))

    def make_rule(index):
        selectors = tuple(
            Selector(a.name, rng.choice([Op.LE, Op.GT]), (rng.randrange(1, 10_000) / 100,))
            for a in rng.sample(attributes, 3)
        )
        supported, opposed = (definition.name for definition in rng.sample(classes, 2))
        if match is not Match.EVIDENCE:
            rule = Rule(f"rule_{index}", selectors, (Conclusion(supported),))
            return rule.with_statistics(t=9, u=2)
        conclusions = Conclusion(supported, round(rng.random(), 2)), Conclusion(opposed, -0.25)
        rule = Rule(f"rule_{index}", selectors, conclusions)
        return rule.with_statistics(coverage=0.1, precision=0.9, j=0.02)

    level = Level(attributes, tuple(map(make_rule, range(count))))
    return RuleBase("Many", classes, (level,), match)


class _BasicGenerator:
    def __init__(self, rng, images, match):
        self.rng, self.match = rng, match
        self.classes = rng.sample(NAMES, rng.randint(1, 4))
        self.attribute_names, self.rule_names = rng.sample(NAMES, 12), rng.sample(NAMES, 24)
        self.attributes, self.keyed_comments, self.image = [], {}, None
        if images:
            bands = tuple(rng.sample(NAMES, rng.randint(1, 4)))
            high, grid = rng.choice([1, 255]), rng.choice([1, 8])
            self.image = ImageSpec(bands, -1, high, grid, self.draw_bool())

    def draw_bool(self, probability=0.3):
        return self.rng.random() < probability

    def draw_subset(self, items, min_count=0, max_count=3):
        return self.rng.sample(items, self.rng.randint(min_count, min(max_count, len(items))))

    def draw_weight(self):
        return self.rng.randint(-20, 20) / 10

    def make_rulebase(self):
        rng = self.rng
        level_count = rng.randint(1, 3) if self.image else 1
        levels = tuple(self.make_level(number, level_count) for number in range(1, level_count + 1))
        numbers = rng.sample(range(1, 256), len(self.classes))
        classes = tuple(map(self.make_class, self.classes, numbers))
        unknown = self.make_unknown_tests()
        for key in ("rulebase", "match", *["image"] * bool(self.image)):
            self.add_comments(key)
        if self.draw_bool():
            self.keyed_comments["end"] = Comments(apart=(self.make_paragraph(1),))
        title = rng.choice(NAMES)
        if self.draw_bool():
            title, self.keyed_comments["start"] = "", Comments(apart=(self.make_paragraph(1),))
            del self.keyed_comments["rulebase"], self.keyed_comments["match"]
        comments = sorted(item for item in self.keyed_comments.items() if item[1] != Comments())
        return RuleBase(title, classes, levels, self.match, self.image, unknown, tuple(comments))

    def make_class(self, name, number):
        number = number if self.draw_bool() else None
        colour = "#a1B2c3" if self.draw_bool() else None
        return ClassDefinition(name, number, colour, self.make_comments())

    def make_unknown_tests(self):
        envelopes = []
        for name in self.draw_subset(self.classes) if self.draw_bool() else ():
            selectors, tolerance = self.make_selectors(1), self.rng.choice([0, 0.5, 1])
            comments = self.make_comments(selectors)
            envelopes.append(NoveltyBounds(name, selectors, tolerance, comments))
        steps = self.make_steps("unknown step", NOVELTY_STEPS)
        if no_evidence := self.draw_bool():
            self.add_comments("unknown")
        return UnknownTests(no_evidence, tuple(envelopes), steps)

    def make_level(self, number, level_count):
        attributes = [self.make_attribute(number) for _ in range(self.rng.randint(number == 1, 4))]
        self.attributes += attributes
        rules = tuple(self.make_rule() for _ in range(self.rng.randint(0, 8)))
        priors = tuple((name, self.draw_weight()) for name in self.classes if self.draw_bool())
        final = tuple((name, 0.9) for name in self.classes if self.image and self.draw_bool())
        signatures = {name: s for name, s in SPATIAL_STEPS.items() if name != "interpolate"}
        steps = self.make_steps(f"step {number}", signatures)
        for keyword, is_printed in (
            ("level", level_count > 1),
            ("priors", priors and level_count > 1),
            ("final", final),
        ):
            if is_printed:
                self.add_comments(f"{keyword} {number}")
        carry = self.draw_weight() * (number > 1)
        return Level(tuple(attributes), rules, priors, steps, carry, final)

    def make_steps(self, comment_key, signatures):
        count = self.rng.randint(0, 2) if self.image else 0
        steps = []
        for number, signature in enumerate(self.rng.choices(list(signatures.values()), k=count), 1):
            self.add_comments(f"{comment_key} {number}")
            steps.append(self.make_call(signature, 1))
        return tuple(steps)

    def make_call(self, signature, level, depth=0):
        options = {}
        for option in signature.options:
            if option.default is None or self.draw_bool():
                names = {"class": self.classes, "band": self.image.bands}.get(option.kind)
                numbers = (
                    [0.5] if option.name == "low" else [*filter(None, (option.low, option.high))]
                )
                options[option.name] = self.rng.choice(names or option.choices or numbers or [7])
        inputs = [self.make_recipe(level, depth + 1) for _ in range(signature.input_count)]
        return Recipe.from_call(signature.name, *inputs, **options)

    def make_recipe(self, level, depth=0):
        candidates = [
            signature
            for signature in RECIPES.values()
            if (level > 1 or not signature.reads_previous_level)
            and not (depth and signature.returns_class)
            and not (depth > 1 and signature.input_count)
        ]
        return self.make_call(self.rng.choice(candidates), level, depth)

    def make_attribute(self, level):
        name, comments = self.attribute_names.pop(), self.make_comments()
        recipe = self.make_recipe(level) if self.image else None
        if recipe and RECIPES[recipe.name].returns_class:
            values = tuple(self.classes)
            return Attribute(name, AttributeType.NOMINAL, values, recipe=recipe, remarks=comments)
        kind = self.rng.choice(NUMERIC_TYPES if recipe else list(AttributeType))
        if kind in (AttributeType.NOMINAL, AttributeType.ORDERED):
            return Attribute(name, kind, tuple(self.draw_subset(NAMES, 1, 6)), remarks=comments)
        low, high = (-2, 6) if self.match is Match.FLEXIBLE or self.draw_bool() else (None, None)
        return Attribute(name, kind, (), low, high, recipe, comments)

    def make_selector(self, attribute):
        rng = self.rng
        domain = attribute.values or [n / 2 for n in range(-6, 16)]
        is_ordered = attribute.kind is not AttributeType.NOMINAL
        op = rng.choice(list(Op) if is_ordered else [Op.EQ, Op.NE])
        if op not in (Op.EQ, Op.NE):
            return Selector(attribute.name, op, (rng.choice(domain),), self.draw_bool(0.1))
        values = tuple(
            Span(value, rng.choice(domain[domain.index(value) :]))
            if is_ordered and self.draw_bool(0.6)
            else value
            for value in self.draw_subset(domain)
        )
        return Selector(attribute.name, op, values, not values or self.draw_bool(0.2))

    def make_selectors(self, min_count=0):
        count = max(min_count, self.rng.choice([0, 1, 1, 1, 2, 2, 3, 5]))
        return tuple(map(self.make_selector, self.rng.choices(self.attributes, k=count)))

    def make_rule(self):
        selectors, is_weighted = self.make_selectors(), self.match is Match.EVIDENCE
        conclusions = tuple(
            Conclusion(name, self.draw_weight() if is_weighted else None)
            for name in self.draw_subset(self.classes, 1, 3 if is_weighted else 1)
        )
        rule = Rule(
            self.rule_names.pop(),
            selectors,
            conclusions,
            locked=self.draw_bool(),
            disabled=self.draw_bool(0.1),
            remarks=self.make_comments(selectors),
        )
        if is_weighted:
            statistics = {"coverage": 0.25, "j": 1e-05}
        else:
            statistics = {"t": self.rng.randint(1, 3), "u": 1}
        stamp = self.rng.choice([None, "abcde"])
        if self.draw_bool():
            rule = replace(rule, stats=tuple(statistics.items()), stamp=stamp)
        return rule.with_statistics(**statistics) if self.draw_bool() else rule

    def make_paragraph(self, min_count=0):
        return tuple(self.draw_subset(COMMENTS, min_count, 2))

    def make_comments(self, selectors=()):
        if not self.draw_bool():
            return Comments()
        counts = sorted(self.draw_subset(range(len(selectors) + 1))) if selectors else ()
        inside = tuple(
            InlineComment(n, self.rng.choice(COMMENTS), self.draw_bool()) for n in counts
        )
        apart = tuple(self.make_paragraph(1) for _ in range(self.rng.randint(0, 2)))
        return Comments(self.make_paragraph(), self.rng.choice([None, *COMMENTS]), inside, apart)

    def add_comments(self, key):
        self.keyed_comments[key] = self.make_comments()


class _ExtendedGenerator(_BasicGenerator):
    """Each derived attribute depends only on earlier attributes, so there is no cycle."""

    def make_rulebase(self):
        rulebase, rng = super().make_rulebase(), self.rng
        if self.image:
            image = replace(
                self.image,
                pixel_size=PixelSize(0.5, rng.choice([0.5, 1e-7]), rng.choice(NAMES)),
                chosen=tuple(self.draw_subset(NAMES)),
                value_type=rng.choice([None, *NAMES]),
            )
            return replace(rulebase, image=image)
        (level,) = rulebase.levels
        rules = list(level.rules)
        for _ in range(rng.randint(0, 4)):
            rules += self.add_derived_attribute()
        attributes = tuple(map(self.add_traits, self.attributes))
        errors = [(a, b) for a in self.classes for b in (None, *self.classes) if a != b]
        costs = [Cost(*e, 2.5) for e in self.draw_subset(errors) if self.match is Match.EVIDENCE]
        return replace(
            rulebase,
            levels=(replace(level, attributes=attributes, rules=tuple(rules)),),
            costs=tuple(costs),
            tests=tuple(map(self.make_test, self.draw_subset(NAMES))),
            otherwise=rng.choice([None, *self.classes]),
        )

    def draw_value(self, attribute):
        return self.rng.choice(attribute.values or [-1.5, 0.0, 3.0, 1e5])

    def add_derived_attribute(self):
        """Append an attribute to `attributes`, and return the rules that assign it."""
        name, origin = self.attribute_names[-1], self.rng.choice(list(Origin))
        attribute, rules = Attribute(name, low=0, high=9), []
        if origin is Origin.INPUT or name in self.classes:
            term = self.make_term(3)
            formula = term if isinstance(term, Formula) else Formula("+", (term,))
            attribute = replace(attribute, formula=formula)
        else:
            if origin is Origin.CONCLUDED:
                attribute = self.make_attribute(1)
                self.attribute_names.append(name)
                default = (self.draw_bool() and self.draw_value(attribute)) or None
                attribute = replace(attribute, default=default)
            attribute = replace(attribute, origin=origin)
            for _ in range(self.rng.randint(1, 3)):
                assignment = Assignment(name, self.draw_value(attribute))
                rule = replace(self.make_rule(), assignments=(assignment,))
                if not self.draw_bool():
                    rule = replace(rule, conclusions=(), always=False)
                rules.append(rule)
        self.attribute_names.pop()
        self.attributes.append(attribute)
        return rules

    def make_term(self, depth):
        rng = self.rng
        numbers = [a.name for a in self.attributes if a.kind in NUMERIC_TYPES]
        dates = [a.name for a in self.attributes if a.kind is AttributeType.DATE]
        if not depth or self.draw_bool(0.2):
            return rng.choice([*numbers, *numbers, -2.0, 0.5, 1e-7])
        if dates and self.draw_bool(0.1):
            return Formula("days", (rng.choice(dates), Formula("date", (19_000.5,))))
        op, arity = rng.choice([*((op, 2) for op in "+-*/^"), ("-", 1), ("max", 3), ("round", 1)])
        operands = tuple(self.make_term(depth - 1) for _ in range(arity))
        if arity == 1 and isinstance(operands[0], float):
            return operands[0]  # The parser folds a negated number into a constant.
        return Formula(op, operands)

    def add_traits(self, attribute):
        if attribute.kind is not AttributeType.NOMINAL:
            classes = tuple(self.draw_subset(self.classes, 0, 2))
            change = self.rng.choice(list(Mutability))
            attribute = replace(attribute, raises=classes[1:], lowers=classes[:1], change=change)
        profile = Profile(700, ((self.draw_value(attribute), 0.07), (None, 0.001)))
        required = self.draw_bool()
        return replace(attribute, required=required, seen=profile if self.draw_bool() else None)

    def make_test(self, name):
        facts = [
            (attribute, self.rng.choice([None, self.draw_value(attribute)]))
            for attribute in self.draw_subset(self.attributes)
        ]
        inputs = tuple((a.name, value) for a, value in facts if not a.is_derived)
        expected = tuple((a.name, value) for a, value in facts if a.is_derived)
        label = self.rng.choice(["unknown", *self.classes, *[None] * len(expected)])
        return RuleTest(name, inputs, label, expected, self.make_comments())

    def extend_selector(self, selector, depth=2):
        """Return `selector` unchanged, with a ramp, or inside a group."""
        if depth and self.draw_bool(0.2):
            selectors = selector, *self.make_selectors()
            members = tuple(self.extend_selector(member, depth - 1) for member in selectors)
            return Group(self.rng.randint(0, len(members)), members)
        is_threshold = selector.op not in (Op.EQ, Op.NE) and not isinstance(selector.values[0], str)
        return replace(selector, ramp=0.25) if is_threshold and self.draw_bool() else selector

    def make_rule(self):
        rule = super().make_rule()
        because = self.rng.choice(NAMES) if self.draw_bool() else None
        conditions = tuple(map(self.extend_selector, rule.selectors))
        rule = replace(rule, selectors=conditions, because=because)
        if self.draw_bool(0.2):
            return replace(rule, always=True, conclusions=(Conclusion(rule.class_name),))
        return rule
