"""The one error and the one warning that echowell has of its own."""


class EchowellError(ValueError):
    """A setting, an input or a file cannot be used. The message names the cause and the fix."""


class EchowellWarning(UserWarning):
    """The call went ahead, but its result may not be what was meant."""
