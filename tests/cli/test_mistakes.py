"""A user's mistake is one message and a non-zero exit. A traceback would escape the `cli` fixture."""

import shutil
from pathlib import Path

import pytest

from echowell import ESNRegressor

MODELS = Path(__file__).parents[1] / "fixtures" / "models"
FILES = {
    "texts.csv": "text,label\ngood,a\nbad,b\nfine,a\n",
    "one_class.csv": "text,label\ngood,a\nbad,a\n",
    "no_label.csv": "id,text\n1,good\n2,bad\n",
    "empty.csv": "",
    "classes.ts": "@classLabel true a b\n@data\n1,2,3:4,5,6:a\n3,2,1:6,5,4:b\n",
    "targets.ts": "@targetLabel true\n@data\n1,2,3:4,5,6:1.5\n",
    "typo.ts": "@classLabel true a b\n@data\n1,2,3:a\n3,x,1:b\n",
    "one_channel.tsv": "1\t0.5\t0.6\t0.7\n2\t0.1\t0.2\t0.3\n",
    "sales.csv": "date,sales\n2024-01-01,1.5\n2024-01-02,3.5\n2024-01-03,2.5\n",
    "repeat.csv": "date,sales\n2024-01-01,1.5\n2024-01-02,3.5\n2024-01-02,2.5\n",
}
TRAIN = "train -o old.esn --units 10"
MISTAKES = {
    f"{TRAIN} missing.csv": "missing.csv: no such file",
    f"{TRAIN} empty.csv": "empty.csv: there are no rows of data",
    f"{TRAIN} no_label.csv": "no_label.csv: cannot tell which column holds the labels",
    f"{TRAIN} one_class.csv --embedding hash": "only one class, 'a'",
    f"{TRAIN} texts.csv --text-column body": "'body'",
    f"{TRAIN} texts.csv --embedding hash --test missing.csv": "missing.csv: no such file",
    f"{TRAIN} texts.csv --embedding hash --test=": "Give the path of a readable file",
    f"{TRAIN} texts.csv --embedding texts.csv": "is not a whole file of GloVe",
    f"{TRAIN} - --test -": "standard input can be read only once",
    f"{TRAIN} typo.ts": "typo.ts, line 4: 'x' is not a finite number",
    f"{TRAIN} classes.ts --embedding hash": "--embedding is for texts",
    f"{TRAIN} classes.ts --label-column 1": "--label-column is for tables",
    f"{TRAIN} classes.ts --test one_channel.tsv": "cases of 1 channel(s), and the model reads 2",
    "train texts.csv -o texts.csv": "texts.csv is the data itself",
    "train texts.csv -o nowhere/model.esn": "there is no folder nowhere",
    "train texts.csv -o .": "it is a folder",
    "info missing.esn": "there is no model file missing.esn",
    "info .": "it is a folder",
    "predict texts.csv text_hash.esn": "texts.csv: it is cut short, or is not a model file",
    "predict text_hash.esn classes.ts": "the model reads texts",
    "evaluate text_hash.esn classes.ts": "the model reads texts",
    "predict sequence_classifier.esn texts.csv": "there are no rows of numbers",
    "predict sequence_classifier.esn one_channel.tsv": "cases of 1 channel(s), and the model reads 2",
    "evaluate sequence_classifier.esn classes.ts --label-column 1": "--label-column is for tables",
    "evaluate sequence_classifier.esn targets.ts": "targets.ts has no class labels",
    "evaluate sequence_regressor.esn classes.ts": "classes.ts has no numeric targets",
    "evaluate sequence_regressor.esn targets.ts": "the model predicts 2 numbers for each row",
    "predict sequence_regressor.esn targets.ts --probabilities": "--probabilities is for TextClassifier",
    "predict sequence_regressor.esn targets.ts --top 2": "--top is for TextClassifier",
    "predict sequence_classifier.esn classes.ts --explain": "--explain is for TextClassifier",
    "predict text_hash.esn texts.csv -o text_hash.esn": "cannot write text_hash.esn",
    "predict text_hash.esn t*.csv -o texts.csv": "texts.csv is the data itself",
    "predict text_hash.esn texts.csv -o out.parquet": "name a .csv, .tsv, .xlsx, .jsonl or .json file",
    "predict text_hash.esn texts.csv -o out.csv --json": "out.csv names another format",
    "predict text_hash.esn texts.csv missing.csv -o sales.csv": "error: missing.csv: no such file",
    "predict text_hash.esn *.jsonl": "*.jsonl: no such file",
    "evaluate text_hash.esn texts.csv --confusion out.bmp": "--confusion must name a .png",
    "evaluate sequence_regressor.esn targets.ts --confusion out.png": "--confusion is for models that",
    "predict forecaster_direct.esn sales.csv": "use `echowell forecast DATA --model",
    "forecast sales.csv --horizon 1 --mode direct": "has 3 steps",
    "forecast repeat.csv --horizon 1": "repeat.csv, line 4",
    "forecast classes.ts --horizon 1": "for cases, use `echowell train`",
    "forecast sales.csv --horizon 1 --column price": "'price'",
    "forecast sales.csv --horizon 1 --date-order us": "--date-order is 'us'",
    "forecast sales.csv --horizon 1 --plot sales.bmp": "--plot must name a .png, .svg or .pdf file",
}


@pytest.mark.parametrize(("command", "message"), MISTAKES.items(), ids=MISTAKES)
@pytest.mark.slow
def test_one_message_and_no_file_touched(cli, command, message):
    shutil.copytree(MODELS, ".", dirs_exist_ok=True)
    shutil.copy(MODELS / "sequence_classifier.esn", "old.esn")
    for name, content in FILES.items():
        Path(name).write_text(content)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = cli(command, fails=True)
    (error,) = (line for line in run.err.splitlines() if line.startswith(("error: ", "warning: ")))
    assert message in error
    assert (run.status, run.out) == (1, "")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("train data.csv", "--output"),
        ("train data.csv -o model.esn --units 0", "--units"),
        ("train data.csv -o model.esn --units 10000000000000000000000", "--units"),
        ("train data.csv -o model.esn --unit 5", "--unit"),
        ("forecast data.csv --horizon 1 --coverage 90", "--coverage"),
    ],
)
def test_a_bad_flag_is_named(cli, command, flag):
    run = cli(command, fails=True)
    assert (run.status, run.out) == (2, "")
    assert flag in run.err.splitlines()[-1]


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.esn")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_info_describes_every_kind_of_model(cli, path):
    facts = cli("info --json", path).json
    assert "auto" not in facts.values()
    assert cli("info", path).out.split()[:2] == ["estimator", facts["estimator"]]


@pytest.mark.parametrize("command", ["serve state --port 0", "merge state -o out.esn", "suggest state -"])
def test_the_state_of_a_stream_is_no_model(cli, command):
    ESNRegressor(reservoir="passthrough").fit([1, 2, 3], [2, 4, 6]).stream().save("state")
    assert "is the state of a stream" in cli(command, fails=True).err
