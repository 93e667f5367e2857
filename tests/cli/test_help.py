"""`--help` shows first what most people need."""

import pytest
from typer.main import get_command

from echowell import Data
from echowell.cli import app

COMMANDS = {name: own for name, own in get_command(app).commands.items() if name != "reproduce"}


def test_the_first_screen_of_train_has_a_few_options(cli):
    first, _, rest = cli("train --help").out.partition("\nColumns")
    assert len(first.splitlines()) < 24
    assert all(flag in first for flag in ("--output", "--test", "--preset"))
    assert all(flag in rest for flag in ("--text-column", "--encoding", "--ridge", "--scheduler"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_listed_once(cli, name):
    listed = [line.split()[:2] for line in cli(f"{name} --help").out.splitlines() if line.startswith("  -")]
    shown = [second if first.endswith(",") else first for first, second in listed]
    options = [each.opts[0] for each in COMMANDS[name].params if each.opts[0].startswith("--")]
    assert sorted(shown) == sorted([*options, "--help"])


def test_no_summary_of_a_command_is_cut_short(cli):
    assert "..." not in cli("--help").out.partition("Commands:")[2]


def test_every_setting_of_data_is_a_flag():
    assert Data.SETTINGS.keys() <= {each.name for own in COMMANDS.values() for each in own.params}
