"""`echowell reproduce`: the papers' experiments."""

import typer

from echowell.cli.reproduce import memory, text

app = typer.Typer(no_args_is_help=True, help="Run the experiments of a paper.", rich_markup_mode=None)
app.command()(memory.memory)
app.command()(text.text)
