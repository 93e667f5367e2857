from dataclasses import replace

from echowell.data.texts import stream_labelled_texts


def read_labelled_texts(*arguments, **options):
    """All the pieces of a stream, as one."""
    parts = list(stream_labelled_texts(*arguments, **options))
    columns = [name for name in ("texts", "labels", "weights", "groups") if getattr(parts[0], name)]
    return replace(
        parts[0], **{name: [row for part in parts for row in getattr(part, name)] for name in columns}
    )
