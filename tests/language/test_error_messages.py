import pytest

from rulekb.language import list_problems, parse

TABLE_RULES = """\
match evidence
attribute income: number
attribute "years employed": number
attribute housing: one of own, rent
class approve prior -0.5
class decline
# A note.
rule steady:
  if [income >= 400] ["years employed" >= 2]
  then approve +2, decline -1
rule owner:
  if [housing = own]
  then approve +0.75
"""

IMAGE_RULES = """\
image
attribute light = mean(brightness(), window=4)
class a
rule r: if [light > 3] then a +1
step smooth(window=2)
"""

# Each case is: valid text, its invalid replacement, the line of the error, and part of the fix.
TABLE_ERRORS = [
    ("[income", "[incme", 9, "did you mean income?"),
    ("= own", "= Own", 12, "did you mean own?"),
    ("approve +0.75", "aprove +0.75", 13, "did you mean approve?"),
    ("approve +0.75", "refer +0.75", 13, "declare it with 'class refer'"),
    ("= own", "== own", 12, "write ="),
    ("= own", "!= own", 12, "write <>"),
    (">= 400", "=> 400", 9, "write >="),
    ("= own]", "= own", 12, "add ']'"),
    ("[housing = own]", "housing = own", 12, "write [housing = own]"),
    ("400] [", "400] and [", 9, "remove it"),
    ("400] [", "400] or [", 9, "write any of ("),
    ("400] [", "400 and ", 9, "[a > 1] [b < 2]"),
    ("= own", "= own or rent", 12, "list them with commas"),
    ("400", "40,000", 9, "without commas"),
    (">= 400", "= 40,000", 9, "one number as in 40000"),
    ("400", "$400", 9, "without '$'"),
    ("400", '"400"', 9, "write 400, without quotes"),
    ("400", "high", 9, "write a number"),
    (">= 400", "= 1-5", 9, "write .."),
    (">= 400", "= 0...5", 9, "write .."),
    (">= 400", "= 5..1", 9, "write 1..5"),
    (">= 400", "= NA", 9, "write ? for a missing value"),
    ("= own", "> own", 12, "declare housing as 'ordered'"),
    ('["years employed"', "[years employed", 9, 'write "years employed"'),
    ('["years employed"', "['years employed'", 9, 'write "years employed"'),
    ('["years employed"', '["years employed', 9, "add a closing"),
    ('attribute "years employed"', "attribute years employed", 3, 'write "years employed"'),
    ("owner:", "owner", 11, "add ':'"),
    ("rule owner:\n", "", 11, "put 'rule NAME:'"),
    ("owner:", "steady:", 11, "the first is on line 8"),
    ("rule owner", "rul owner", 11, "did you mean 'rule'?"),
    ("owner:", "owner locked:", 11, "write locked rule owner:"),
    ("if [housing", "[housing", 11, "add 'if'"),
    ("  then approve +0.75\n", "", 12, "add 'then'"),
    ("then approve +0.75", "than approve +0.75", 13, "did you mean 'then'?"),
    ("+0.75", "+0,75", 13, "as in +1.5"),
    ("+0.75", "+0.75;", 13, "remove it"),
    ("+0.75", "+0.75 else decline", 13, "write 'otherwise CLASS'"),
    ("+2,", "+2", 10, "then approve +1, decline -1"),
    ("income: number", "income number", 2, "add ':'"),
    ("income: number", "income: float", 2, "write number"),
    ("one of own", "own", 4, "'one of A, B'"),
    ("own, rent", "own, rent,", 4, "remove the comma"),
    ("class decline", "class decline, refer", 6, "write 'class NAME' for each"),
    ("class decline", "class decline colour #ff0000", 6, 'colour "#e69f00"'),
    ("prior -0.5", "-0.5", 5, "write prior -0.5"),
    ("match evidence", "match fuzzy", 1, "match evidence, match strict or match flexible"),
    ("# A note", "// A note", 7, "write #"),
    ("# A note.", "level 2", 7, "add a line 'image'"),
]
IMAGE_ERRORS = [
    ("brightness()", "brightness", 2, "write brightness()"),
    ("window=4", "4", 2, "as in window=4"),
    ("window=4", "windw=4", 2, "did you mean window?"),
    ("window=4", "window=400", 2, "from 0 to 64"),
    ("window=4)", "window=4", 2, "add ')'"),
    (", window=4", "", 2, "mean(brightness(), window=4)"),
    ("mean(", "maen(", 2, "did you mean mean?"),
    ("image\n", "", 1, "add a line 'image'"),
    ("image", "image grid 3", 1, "use 1, 2, 4"),
    ("brightness()", "brightness(band=red)", 2, "use grey"),
    ("brightness()", "share(class=a)", 2, "after a line 'level 2'"),
    ("= mean(brightness(), window=4)", ": number", 2, "attribute light = brightness()"),
    ("step smooth", "step interpolate() step smooth", 5, "make it the last step"),
    ("mean(brightness(), window=4)", "brightness() / 2", 2, "write a recipe"),
    ("window=4)", "window=4) required", 2, "remove it"),
    ("image", "image pixel 1 nm by 1 mm", 1, "10 nm by 20 nm"),
]

CHAIN_RULES = """\
attribute weight: number required
attribute height: number
attribute born: date
attribute smokes: one of yes, no
attribute bmi = weight / height ^ 2
attribute age = days(born, 2024-01-01) / 365
attribute points: total
attribute grade: one of poor, good default good
class home
class ward
rule risk: if any of ([bmi > 30 ± 2] [smokes = yes]) then points +1
rule graded: if [points >= 1] then grade = poor
always rule stay: if [grade = poor] [age > 80] then ward because "Too old to go"
otherwise home
test one: given weight = 70, height = 2 expect home, points = 0
"""
CHAIN_ERRORS = [
    ("^ 2", "** 2", 5, "write ^"),
    ("/ height", "÷ height", 5, "write /"),
    ("/ height", "/ hieght", 5, "did you mean height?"),
    ("weight / height", "weight-height", 5, "write weight - height"),
    ("/ height", "/ smokes", 5, "let rules conclude a number"),
    ("/ height", "/ born", 5, "count the days first"),
    ("/ height", "/ (height", 5, "add ')'"),
    ("^ 2", "> 2", 5, "let rules conclude it"),
    ("height ^ 2", "sqr(height)", 5, "did you mean sqrt?"),
    ("height ^ 2", "max(height)", 5, "as in max(a, b)"),
    ("height ^ 2", "__import__(height)", 5, "use min, max"),
    ("/ height", "/ height / points", 5, "no attribute depends on itself"),
    ("born, 2024-01-01", "born, 5", 6, "days(start, end)"),
    ("days(born, 2024-01-01) / 365", "born + 1", 6, "write attribute age: date ="),
    (": total", ": total default 1", 7, "a total starts from 0"),
    ("default good", "default god", 8, "did you mean good?"),
    ("yes, no", "yes, no raises ward", 4, "declare it as 'ordered'"),
    ("required", "raises ward lowers ward", 1, "remove one"),
    ("class ward", "class ward class points", 7, "rename one"),
    ("any of (", "(", 11, "write any of"),
    ("[bmi > 30", "[bmi / height > 30", 11, "declare a formula"),
    ("> 30 ± 2", "> age", 11, "test a formula"),
    ("always rule stay:", "rule stay: always", 13, "write always rule stay:"),
    ("1] then grade", "1 then grade", 12, "add ']'"),
    ("any of", "any", 11, "add 'of'"),
    ("any of", "all of", 11, "any of (...), 2 of (...)"),
    ("any of", "3 of", 11, "from 1 to 2"),
    ("yes])", "yes]", 11, "add ')'"),
    ("2] [smokes", "2] or [smokes", 11, "write any of"),
    ("> 30 ±", "= 30 ±", 11, "use <, <=, > or >="),
    ("± 2", "± -2", 11, "of 0 or more"),
    ("points +1", "points = 1", 11, "write points +1"),
    ("points +1", "points += 1", 11, "write points +1"),
    ("points +1", "weight +1", 11, "weight: total"),
    ("grade = poor\n", "grade = poor, bmi = 1\n", 12, "declare another attribute"),
    ("then ward", "then ward +1", 13, "remove it"),
    ("then ward", "then ward, home", 13, "write one class"),
    ("ward because", "ward", 13, "add 'because'"),
    ("otherwise home", "otherwise: home", 14, "remove it"),
    ("otherwise home", "else home", 14, "write 'otherwise CLASS'"),
    ("otherwise home", "otherwise home cost 2 when ward is missed", 14, "use 'match evidence'"),
    ("given weight", "given wieght", 15, "did you mean weight?"),
    ("given weight", "given bmi", 15, "give the inputs"),
    ("points = 0", "smokes = no", 15, "move it to the line 'given'"),
    ("70,", "70", 15, "a = 1, b = x"),
    ("expect home", "then home", 15, "write expect CLASS"),
]
CASES = (
    [(TABLE_RULES, *case) for case in TABLE_ERRORS]
    + [(IMAGE_RULES, *case) for case in IMAGE_ERRORS]
    + [(CHAIN_RULES, *case) for case in CHAIN_ERRORS]
)


@pytest.mark.parametrize(
    ("text", "valid_text", "invalid_text", "line", "fix"),
    CASES,
    ids=[f"{case[1]} as {case[2]}" for case in CASES],
)
def test_a_typical_mistake_gives_one_error_with_its_line_and_fix(
    text, valid_text, invalid_text, line, fix
):
    assert valid_text in text
    (problem,) = list_problems(text := text.replace(valid_text, invalid_text, 1))
    assert (problem.severity, problem.line) == ("error", line)
    assert fix in problem.fix
    if problem.replacement is not None:
        lines, start = text.split("\n"), problem.column - 1
        source = lines[line - 1]
        lines[line - 1] = source[:start] + problem.replacement + source[start + problem.length :]
        assert parse("\n".join(lines)).rules


def test_check_reports_every_problem_in_one_run(cli, tmp_path):
    text = TABLE_RULES.replace("income: number", "income number").replace("+2,", "+2")
    (file := tmp_path / "a.rules").write_text(
        text.replace("  if [housing = own]", "\tif [housng = a]")
    )
    report = cli("check", file, status=1).stderr
    assert [line.split(": ")[0] for line in report.splitlines() if " error: " in line] == [
        f"{file}:2:17",
        f"{file}:10:19",
        f"{file}:12:6",
    ]
    assert (
        "  12 |     if [housng = a]\n     |         ^^^^^^\n     = did you mean housing?" in report
    )


def test_a_name_cannot_send_escapes_to_the_terminal(cli, tmp_path):
    (file := tmp_path / "a.rules").write_text("class a \x1b]0;title\x07")
    assert "\\x1b]0;title\\x07" in cli("check", file, status=1).stderr


@pytest.mark.parametrize("symbol", "%$€£")
def test_a_file_that_starts_with_a_unit_symbol(symbol):
    error = list_problems(f"{symbol} A comment in another syntax\nclass a")[0]
    assert (error.line, error.column) == (1, 1)
