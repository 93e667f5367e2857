"""The tree inside a model file, to change and write back under a valid checksum."""

from echowell.modelfile import container, migrations


def read_tree(path):
    """In today's format."""
    version, tree = container.unpack(path.read_bytes(), path)
    return migrations.upgraded(tree, version)


def write_tree(path, tree):
    path.write_bytes(container.pack(tree))
