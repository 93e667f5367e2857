"""The tree inside a model file, to change and write back under a valid checksum."""

from echowell.modelfile import codec, container, migrations


def read_tree(path):
    """In today's format."""
    version, tree = container.unpack(path.read_bytes(), path)
    tree = migrations.with_schema(migrations.upgraded(tree, version), version)
    return tree if version >= 4 else tree | {"model": codec.encode(tree["model"])}


def write_tree(path, tree):
    path.write_bytes(container.pack(tree))
