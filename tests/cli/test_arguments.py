"""The commands' help, from which the manual's reference is made."""

from argparse import ArgumentParser
from importlib import import_module

import pytest

from dlstm.cli.arguments import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_argument_has_a_help_text(name):
    command = ArgumentParser(name)
    import_module(f"dlstm.cli.{name}").add_arguments(command)
    assert [action.dest for action in command._actions if not action.help] == []
    assert name in command.format_help()  # a lone % in a help text would raise here
