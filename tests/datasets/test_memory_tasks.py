"""Times and channels count from 1 here, as they do in Jaeger (2012)."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from echowell import EchowellError
from echowell.datasets import MEMORY_TASKS, MemoryTask


def symbols(rows):
    """The channel that is on at each step."""
    rows = np.asarray(rows)
    assert_array_equal(rows, np.eye(rows.shape[-1])[rows.argmax(axis=-1)])
    return rows.argmax(axis=-1) + 1


def span(first, last):
    return set(range(first, last + 1))


@pytest.mark.parametrize(
    ("name", "answer"),
    [("addition", np.mean), ("multiplication", np.prod), ("xor", lambda pair: pair.sum() % 2)],
)
@pytest.mark.parametrize(("length", "longest", "latest_first"), [(30, 33, 3), (19, 20, 1)])
def test_marked_pairs(name, answer, length, longest, latest_first):
    inputs, targets = MemoryTask(name, length).generate(500, random_state=0)
    firsts, seconds = set(), set()
    for run, target in zip(inputs, targets, strict=True):
        values, marks = run.T
        first, second = np.flatnonzero(marks) + 1
        assert set(marks) == {0, 1}
        assert target.tolist() == [answer(values[marks == 1])]
        firsts.add(first)
        seconds.add((len(run), second))
    assert firsts == span(1, latest_first)
    lengths_and_times = product(span(length, longest), span(1, longest))
    assert seconds == {
        (steps, time) for steps, time in lengths_and_times if steps / 10 + 1 <= time <= steps / 2
    }

    values = np.concatenate(inputs)[:, 0]
    shares = np.histogram(values, bins=4, range=(0, 1))[0] / len(values)
    assert shares == pytest.approx([0.5, 0, 0, 0.5] if name == "xor" else [0.25] * 4, abs=0.02)
    assert (set(values) == {0, 1}) == (name == "xor")
    assert 0 <= values.min() <= values.max() <= 1


@pytest.mark.parametrize(
    ("name", "length", "windows"),
    [
        ("order2", 30, [(3, 6), (15, 18)]),
        ("order2", 47, [(5, 9), (24, 28)]),
        ("order3", 30, [(3, 6), (9, 12), (18, 21)]),
        ("order3", 10, [(1, 2), (3, 4), (6, 7)]),
    ],
)
def test_temporal_order(name, length, windows):
    inputs, targets = MemoryTask(name, length).generate(200, random_state=0)
    assert np.shape(inputs) == (200, length, 6)
    runs, orders = symbols(inputs), list(product([5, 6], repeat=len(windows)))
    times = np.array([np.flatnonzero(run > 4) + 1 for run in runs])
    assert [set(column) for column in times.T] == [span(*window) for window in windows]
    assert [orders[channel - 1] for channel in symbols(targets)] == [tuple(run[run > 4]) for run in runs]
    assert set(symbols(targets)) == span(1, len(orders))
    assert set(runs[:, -1]) == span(1, 4)


def test_permutation():
    inputs, targets = MemoryTask("permutation", 40).generate(50, random_state=0)
    assert np.shape(inputs) == (50, 40, 100)
    assert set(symbols(inputs)[:, 0]) == {1, 2}
    assert set(symbols(inputs)[:, 1:].ravel()) == span(3, 100)
    assert_array_equal(targets, np.array(inputs)[:, 0])


@pytest.mark.parametrize(("name", "size", "alphabet"), [("memory5", 5, 2), ("memory20", 10, 5)])
def test_recall(name, size, alphabet):
    wait, distractor, cue = 23, alphabet + 1, alphabet + 2
    inputs, targets = MemoryTask(name, wait).generate(64, random_state=0)
    assert np.shape(inputs) == targets.shape == (64, wait + 2 * size, cue)
    patterns = symbols(inputs)[:, :size]
    for pattern, run, target in zip(patterns, symbols(inputs), symbols(targets), strict=True):
        assert list(run) == [*pattern, *[distractor] * (wait - 1), cue, *[distractor] * size]
        assert list(target) == [*[distractor] * (size + wait), *pattern]
    assert all(set(step) == span(1, alphabet) for step in patterns.T)
    assert len(set(map(tuple, patterns[7:39]))) == 32


@pytest.mark.parametrize("name", MEMORY_TASKS)
def test_blocks_and_seeds(name):
    task = MemoryTask(name, 20)
    inputs, targets = task.generate(11, random_state=3)
    assert (inputs[0].shape[1], targets.shape[-1]) == (task.channels, task.outputs)
    for block_runs, sizes in (4, [4, 4, 3]), (None, [11]):
        block_inputs, block_targets = zip(*task.blocks(11, 3, block_runs=block_runs), strict=True)
        assert list(map(len, block_inputs)) == sizes
        assert_array_equal(np.vstack([run for block in block_inputs for run in block]), np.vstack(inputs))
        assert_array_equal(np.concatenate(block_targets), targets)
    assert np.array_equal(np.vstack(task.generate(11, 4)[0]), np.vstack(inputs)) == (name == "memory5")


def test_long_runs_come_a_few_at_a_time():
    inputs, _ = next(MemoryTask("addition", 500_000).blocks(10**9, random_state=0))
    assert sum(run.nbytes for run in inputs) < 2**25


@pytest.mark.parametrize("criterion", ["threshold", "argmax"])
@pytest.mark.parametrize(
    ("name", "passes", "fails"),
    [("addition", 0.04, 0.0401), ("multiplication", 0.04, 0.0401), ("xor", 0.499, 0.5)],
)
def test_success_with_one_output(name, passes, fails, criterion):
    outputs = [passes, -passes, fails, -fails, np.nan]
    successes = MemoryTask(name, 10).successes(outputs, np.zeros((5, 1)), criterion)
    assert successes.tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("name", ["order2", "order3", "permutation", "memory5", "memory20"])
def test_success_with_a_channel_for_each_answer(name):
    task = MemoryTask(name, 10)
    targets = task.generate(5, random_state=0)[1]
    outputs = targets.copy()
    one_step = outputs[:, 2] if task.pattern_steps else outputs
    one_step[0] += 0.49
    one_step[1] *= 0.5
    one_step[2] = np.roll(one_step[2], 1)
    one_step[3, one_step[3].argmax()] = np.nan
    assert task.successes(outputs, targets).tolist() == [True, False, False, False, True]
    assert task.successes(outputs, targets, "argmax").tolist() == [True, True, False, False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MemoryTask("sum", 100), "name must be one of 'addition'"),
        (lambda: MemoryTask("xor", 9), "length must be a whole number of at least 10"),
        (lambda: MemoryTask("xor", 10).blocks(0), "runs must be a whole number"),
        (lambda: MemoryTask("xor", 10).successes([0, 1], [[0]]), "outputs must have the targets' shape"),
        (lambda: MemoryTask("xor", 10).successes([0], [0], "max"), "criterion must be one of"),
        (lambda: MemoryTask("order2", 10).successes([0, 1, 0, 0], [0, 1, 0, 0]), r"targets .* \(runs, 4\)"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(EchowellError, match=message):
        call()


@pytest.mark.parametrize(("length", "runs"), [(10**12, 1), (10**9, 10**4), (100, 10**13)])
def test_a_huge_size_is_refused(length, runs):
    with pytest.raises(EchowellError, match=r"length must be .* at most|GiB: lower the length"):
        MemoryTask("addition", length).generate(runs)
