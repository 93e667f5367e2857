"""What the user gave a command: as data, as a model, and as the files that it may write."""

from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import echowell
from echowell.console import Kind, check_writable
from echowell.errors import EchowellError

# Flags whose settings have other names.
SETTINGS = {"seed": "random_state", "units": "reservoir__units", "input_scaling": "reservoir__input_scaling"}
SETTINGS |= {"balanced": "class_weight"}
COMMANDS = {"AnomalyDetector": "detect", "Forecaster": "forecast"}
SOURCES = "data test validation forget labels normal trained_on model"


class Given(SimpleNamespace):
    """The value of each of a command's flags, by name. It is None if the flag was not given."""

    def of(self, flags: str | Iterable[Any]) -> dict[str, Any]:
        """Those of these flags that were given. They are `Flag`s, or names in a list or between spaces."""
        names = flags.split() if isinstance(flags, str) else [getattr(flag, "name", flag) for flag in flags]
        return {name: value for name in names if (value := vars(self).get(name)) not in (None, [])}

    def refuse(self, flags: str | Iterable[Any], because: str) -> None:
        """Raise if one of these flags was given."""
        for name in self.of(flags):
            raise EchowellError(f"--{name.replace('_', '-')} {because}: leave it out")

    def table(self, paths: str | list[str], **changes: Any) -> Any:
        """These files as `Data`, to be read as the flags say."""
        return echowell.Data(paths, **self.of(echowell.Data.SETTINGS) | changes)

    def new_model(self, kind: str, flags: Iterable[Any]) -> Any:
        """An estimator, with the settings that these flags stand for."""
        model = getattr(echowell, kind)(random_state=0)
        for flag, value in self.of(flags).items():
            if (name := SETTINGS.get(flag, flag)).partition("__")[0] not in model.get_params():
                self.refuse(flag, "is for texts, and the data is time series")
            model.set_params(**{name: "balanced" if flag == "balanced" else value})
        return model

    def saved_model(self, command: str | None = None, whole: bool = False) -> Any:
        """MODEL as a `Predictor`, or as the `whole` estimator. It must be one for this `command`, if any."""
        if whole:
            model = echowell.load(self.model, **self.of("embedding"), allow_stream=False)
            model.set_params(**self.of("device"))
        else:
            model = echowell.Predictor(self.model, **self.of("embedding device"))
        if command and (right := COMMANDS.get(kind := model.schema_.kind, "predict")) != command:
            arguments = f"{self.model} DATA" if right == "predict" else f"DATA --model {self.model}"
            raise EchowellError(f"{self.model} holds a {kind}: use `echowell {right} {arguments}`")
        return model

    def check_files(self, flags: str, kind: Kind | None = "model") -> None:
        """Raise before the work if the files of these flags cannot be written. The first is of this `kind`.

        A flag whose file would replace the data, or another flag's file, is refused too.
        """
        outputs, lists = self.of(flags), self.of(SOURCES).values()
        sources = [path for own in lists for path in (own if isinstance(own, list) else [own]) if path]
        if sources.count("-") > 1:
            raise EchowellError("standard input can be read only once: give the other data as files")
        for at, (flag, output) in enumerate(outputs.items()):
            if output.resolve() in [path.resolve() for path in outputs.values()][:at]:
                raise EchowellError(f"{output} is named for two of the files to write: give each its own")
            is_picture = flag in ("plot", "confusion", "coverage")
            if is_picture and output.suffix.lower() not in (".png", ".svg", ".pdf"):
                raise EchowellError(f"--{flag} must name a .png, .svg or .pdf file; got {output}")
            files = echowell.Data(sources).paths if sources and output.exists() else ()
            if any(Path(file).exists() and output.samefile(file) for file in files):
                raise EchowellError(f"{output} is the data itself, and would be lost: choose another name")
            check_writable(output, "picture" if is_picture else kind if flag == flags.split()[0] else None)
