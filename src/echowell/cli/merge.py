"""`echowell merge`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.cli.info import estimates
from echowell.cli.output import AsJson, print_facts, print_json
from echowell.errors import EchowellError
from echowell.runtime.files import check_writable


def merge(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Text models trained with --updatable or --like.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    as_json: AsJson = False,
) -> None:
    """Combine models of separate shards into the model of all their rows."""
    import echowell

    check_writable(output)
    if len({path.resolve() for path in models}) < len(models):
        raise EchowellError("a model is named twice, and its rows would count twice: name each once")
    fingerprints: list[str] = []

    def load(path: Path) -> Any:
        model = echowell.load(path)
        fingerprints.extend(model.notes_.get("fingerprints", ()))
        return model

    merged = echowell.merge(map(load, models))
    merged.save(output, notes=merged.notes_ | {"fingerprints": fingerprints})
    summary = {"model": str(output), "train_rows": merged.n_samples_seen_}
    (print_json if as_json else print_facts)(
        summary | {"classes": merged.classes_.tolist()} | estimates(merged)
    )
