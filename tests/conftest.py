import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from rulekb.cli.main import main
from rulekb.engine.rows import RowEngine
from rulekb.language import parse

settings.register_profile(
    "rulekb",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("rulekb")


@pytest.fixture(scope="session")
def cli():
    """A function that runs a command in process and asserts its exit `status`."""

    def run_command(*arguments, status=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_command


PUMP_RULES = """
rulebase "Pumps"

attribute heat: number
attribute "run hours": number
attribute seal: one of new, worn, cracked
attribute serviced: date
attribute colour: one of red, blue

class fine prior 1
class repair
class scrap prior -2

rule hot:
  if [heat > 80.5]
  then repair +1.5

rule tired:
  if ["run hours" >= 5000] [seal = worn, cracked]
  then repair +0.75

rule ruined:
  if [heat > 80.5] [seal = cracked] [serviced < 2020-01-01]
  then scrap +5
"""


@pytest.fixture(scope="session")
def engine():
    return RowEngine(parse(PUMP_RULES))


@pytest.fixture
def pump():
    return {"heat": 60, "run hours": 6000, "seal": "worn", "serviced": "2023-06-01"}


@pytest.fixture
def rules_file(tmp_path):
    (tmp_path / "pumps.rules").write_text(PUMP_RULES, encoding="utf-8")
    return tmp_path / "pumps.rules"


@pytest.fixture
def table_file(tmp_path):
    (tmp_path / "pumps.csv").write_text(
        "tag,heat,run hours,seal,serviced\n"
        "001,60,6000,worn,2023-06-01\n"
        "002,90,6000,worn,2023-06-01\n"
        "003,90,10,new,2023-06-01\n"
        "004,95,9000,cracked,2019-06-01\n"
    )
    return tmp_path / "pumps.csv"
