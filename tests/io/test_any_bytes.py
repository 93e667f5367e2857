"""Whatever a file holds, a reader gives a sound result or raises echowell's own error."""

import random
from contextlib import suppress

import numpy as np
import pytest

from echowell.errors import EchowellError
from echowell.io.cases import holds_cases, read_cases
from echowell.io.series import read_series
from echowell.io.texts import read_labelled_texts, stream_texts

TRIALS = 40
SAMPLES = [
    b'text,label\n"a, b",x\nc,y\nd,x\n',
    b"NUM:dist How far ?\nHUM:desc Who ?\n",
    b"@classLabel true a b\n@data\n1,?,3:4,5,6:a\n1,2:3,4:b\n",
    b"1\t0.5\t1.5\n2\t2.5\tNaN\n",
    b"date;a;b\n30.01.2024;1,5;1.000\n31.01.2024;2;7\n01.02.2024;;8\n",
    b"date,a\n2024-01-01T01:00+01:00,1\n2024-01-01T03:00+02:00,2\n",
    b"Year,Month,a\n2023,11,1\n2023,12,2\n2024,1,3\n",
    b"x\n1,5\n2\n",
]
PIECES = [
    *(bytes([byte]) for byte in b'\n\r\t ,;|:"?@-.019eq\0\xff'),
    *(
        b"",
        b'""',
        b"\xff\xfe",
        b"\x1f\x8b",
        b"\xc2\xb2",
        b"sep=;\n",
        b"NaN",
        b"e308",
        b"9999",
        b"0001",
        b"Total",
    ),
]


def damaged(sample, generator):
    data = bytearray(sample)
    for _ in range(generator.randint(1, 4)):
        start = generator.randint(0, len(data))
        data[start : start + generator.choice([0, 0, 1, 4, 100])] = generator.choice(PIECES)
    return bytes(data)


@pytest.mark.filterwarnings("ignore::echowell.errors.EchowellWarning")
@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
def test_damaged_files(tmp_path, sample):
    generator = random.Random(0)
    path = tmp_path / "data.csv"
    for _ in range(TRIALS):
        path.write_bytes(damaged(sample, generator))
        for read in (holds_cases, lambda path: list(stream_texts(path)), read_labelled_texts):
            with suppress(EchowellError):
                read(path)
        with suppress(EchowellError):
            assert all(np.isfinite(sequence).all() for sequence in read_cases(path).sequences)
        for input_columns in ([], ["2"]):
            with suppress(EchowellError):
                assert np.isfinite(read_series(path, input_columns=input_columns).values).all()
