import gzip
import hashlib
import io
import tarfile
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from echowell import EchowellError
from echowell.datasets import load_texts, text_benchmarks

QUESTIONS = "LOC:city Where is São Paulo ?\nHUM:ind Who won ?\n".encode("latin-1")


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Stands in for the public hosts. `publish` puts a corpus on it; the others have no source at all."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            host.asked.append(self.path)
            if self.path not in host.files:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(host.files[self.path]) + host.missing_bytes))
            self.end_headers()
            self.wfile.write(host.files[self.path])

        def log_message(self, *_):
            pass

    def publish(corpus, files):
        host.files |= {f"/{name}": content for name, content in files.items()}
        text_benchmarks.SITES[corpus] = f"http://127.0.0.1:{host.server_port}"
        text_benchmarks.DIGESTS[corpus] = {
            name: hashlib.sha256(own).hexdigest() for name, own in files.items()
        }

    monkeypatch.setenv("ECHOWELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(text_benchmarks, "SITES", {})
    monkeypatch.setattr(text_benchmarks, "DIGESTS", {})
    with HTTPServer(("127.0.0.1", 0), Handler) as host:
        host.files, host.asked, host.missing_bytes, host.publish = {}, [], 0, publish
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        yield host
        host.shutdown()


def test_trec_is_downloaded_once_for_both_label_sets(server):
    server.publish("trec", {"train_5500.label": QUESTIONS, "TREC_10.label": b"NUM:date When ?\n"})
    assert load_texts("trec6") == (
        (["Where is São Paulo ?", "Who won ?"], ["LOC", "HUM"]),
        None,
        (["When ?"], ["NUM"]),
    )
    assert load_texts("trec50").train.labels == ["LOC:city", "HUM:ind"]
    assert len(server.asked) == 2


def test_glue_gives_sst2_without_a_test_split(server):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("SST-2/train.tsv", 'sentence\tlabel\n" so dull \t0\nfun \t1\n')
        files.writestr("SST-2/dev.tsv", "sentence\tlabel\nfine . \t1\n")
        files.writestr("SST-2/test.tsv", "index\tsentence\n0\tunknown .\n")
    server.publish("sst2", {"SST-2.zip": archive.getvalue()})
    assert load_texts("sst2") == ((['" so dull', "fun"], ["0", "1"]), (["fine ."], ["1"]), None)


def test_imdb_keeps_the_labelled_reviews_in_order_of_id(server):
    reviews = {"train/pos/10_9": "a\x85b", "train/pos/2_8": 'c, "d"', "train/neg/2_1": "e\rf"}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as files:
        for name, text in (reviews | {"train/unsup/1_0": "g", "test/neg/0_2": "h"}).items():
            member = tarfile.TarInfo(f"aclImdb/{name}.txt")
            member.size = len(text.encode())
            files.addfile(member, io.BytesIO(text.encode()))
    server.publish("imdb", {"aclImdb_v1.tar.gz": archive.getvalue()})
    train, _, test = load_texts("imdb")
    assert train == (["e\rf", 'c, "d"', "a\x85b"], ["neg", "pos", "pos"])
    assert test == (["h"], ["neg"])


def test_ag_news_joins_title_and_description(server):
    server.publish("ag_news", {"train.csv": b'"3","Oil, up","It ""rose"""\n', "test.csv": b'"4","A","b"\n'})
    train, _, test = load_texts("ag_news")
    assert (train, test) == ((['Oil, up It "rose"'], ["Business"]), (["A b"], ["Sci/Tech"]))


@pytest.mark.parametrize("cause", ["404", "SHA-256", "cut short"])
def test_a_failed_download_leaves_nothing_and_can_be_tried_again(server, tmp_path, cause):
    files = {"train_5500.label": QUESTIONS, "TREC_10.label": QUESTIONS}
    server.publish("trec", files)
    if cause == "404":
        del server.files["/TREC_10.label"]
    elif cause == "SHA-256":
        server.files["/TREC_10.label"] = b"<html>Please log in</html>"
    else:
        server.files["/TREC_10.label"], server.missing_bytes = QUESTIONS[:-10], 10
    with pytest.raises(EchowellError, match=f"cannot download .*--data-dir.*{cause}"):
        load_texts("trec6")
    assert not list((tmp_path / "cache" / "datasets").iterdir())
    server.missing_bytes = 0
    server.publish("trec", files)
    assert load_texts("trec6").test.labels == ["LOC", "HUM"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("other.csv", b"", "no labelled .*train.csv"),
        ("train.csv", b"a,b\n1,2\n", "column names text and label"),
        ("train.csv", b"text,label\n", "row 1 is not"),
        ("train.csv", b"text,label\ngood,pos\nbad\n", "row 2 is not"),
        (
            "train.csv.gz",
            gzip.compress(b"text,label\ngood,pos\n", mtime=0)[:-9],
            "cannot read",
        ),
    ],
)
def test_a_faulty_folder_is_named(tmp_path, name, content, message):
    with pytest.raises(EchowellError, match="check data_dir"):
        load_texts("imdb", tmp_path)
    (tmp_path / "imdb").mkdir()
    (tmp_path / "imdb" / name).write_bytes(content)
    with pytest.raises(EchowellError, match=message):
        load_texts("imdb", tmp_path)


@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("trec6", [5452, 500], 6),
        ("trec50", [5452, 500], 50),
        ("sst2", [67_349, 872, 1821], 2),
        ("imdb", [25_000, 25_000], 2),
        ("ag_news", [20_000, 7600], 4),
    ],
)
def test_the_real_files_have_their_published_sizes(shared_data, name, rows, classes):
    splits = [split for split in load_texts(name, shared_data / "text") if split]
    assert [len(split.texts) for split in splits] == rows
    assert len(Counter(splits[0].labels)) == classes
