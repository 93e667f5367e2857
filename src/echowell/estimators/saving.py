"""Released pickles name this function."""

from echowell.core.saving import unpickled as unpickled
