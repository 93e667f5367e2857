"""What is asked of the hub, here a stand-in on loopback."""

import os
import subprocess
import sys

SCRIPT = """
import http.server, os, threading

commit, seen = "a" * 40, []

class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        seen.append((self.path, self.headers["User-Agent"]))
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{commit}"')
        self.send_header("Content-Length", "2")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
import huggingface_hub.constants
from echowell.text.embeddings.hub import locate

assert locate("team/encoder")[1] == commit
commit = "b" * 40
assert locate("team/encoder")[1] == locate("team/encoder@main")[1] == commit
assert all("/resolve/" in path and "torch" not in agent for path, agent in seen), seen
seen.clear()
assert locate("team/encoder@" + "a" * 40)[1] == "a" * 40 and not seen
server.shutdown()
server.server_close()
assert locate("team/encoder")[1] == commit
"""


def test_a_branch_is_followed_while_the_hub_is_in_reach_and_nothing_is_reported(tmp_path):
    usual = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment = usual | {"HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
