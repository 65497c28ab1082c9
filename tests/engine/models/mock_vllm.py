"""vLLM's completions route, as its documentation gives it, on transformers' own forward pass."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

from tests import tiny


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": "served", "owned_by": "vllm"}]})

    def do_POST(self):
        server, asked = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        if self.path == "/tokenize":
            return self.reply(200, {"tokens": server.tokenize(asked["prompt"])})
        time.sleep(server.delay)
        if server.failure and len(asked["prompt"]) > server.fails_past:
            status, words = server.failure
            words = words.format(key=self.headers["Authorization"], host=self.headers["Host"])
            return self.reply(status, {"error": {"message": words}})
        assert (asked["model"], asked["return_tokens_as_token_ids"]) == ("served", True)
        with torch.no_grad():
            logits = server.model(torch.tensor([asked["prompt"]])).logits[0, -1]
        scores = logits if server.raw_logits else logits.log_softmax(0)
        drawn = int(scores.argmin())
        ids = [*scores.topk(asked["logprobs"]).indices.tolist(), drawn]
        top = {f"token_id:{id}": float(scores[id]) for id in ids}
        return self.reply(200, {"choices": [{"logprobs": {"top_logprobs": [top]}}]})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def mock_vllm():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.model, server.tokenize = tiny.build(), tiny.tokenizer().encode
        server.delay, server.failure, server.raw_logits = 0, None, False
        server.fails_past = 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client that has timed out
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
