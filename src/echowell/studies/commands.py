"""`echowell reproduce`: the papers' experiments."""

import typer

from echowell.studies.memory.command import memory
from echowell.studies.text.command import text

app = typer.Typer(no_args_is_help=True, help="Run the experiments of a paper.", rich_markup_mode=None)
app.command()(memory)
app.command()(text)
