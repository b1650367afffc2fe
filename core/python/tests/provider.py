"""A model provider on loopback. It speaks OpenAI's two APIs and Anthropic's, whole or streamed.

Its model looks an order up, asks for a refund of 40, and then repeats what the refund returned.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CALLS = [("lookup", {"order": "A7"}), ("refund", {"order": "A7", "amount": 40})]


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # What the request of a number meets: (status, headers, body), "break" in mid-stream, or a function.
        self.mishaps = {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def tool_results(body):
    results = []
    for item in body.get("messages") or body.get("input"):
        if item.get("role") == "tool" or item.get("type") == "function_call_output":
            results.append(item.get("content") or item["output"])
        elif isinstance(item.get("content"), list):
            results += [part["content"] for part in item["content"] if part["type"] == "tool_result"]
    return results


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        number = len(self.server.requests)
        mishap = self.server.mishaps.get(number)
        if callable(mishap):
            return mishap()
        if isinstance(mishap, tuple):
            return self.send(*mishap)
        results = tool_results(body)
        call = (f"call_{number}", *CALLS[len(results)]) if len(results) < len(CALLS) else None
        dialect = {"completions": chat, "responses": responses, "messages": messages}
        whole, events = dialect[self.path.split("?")[0].split("/")[-1]](
            body, number, call, f"Done: {results[-1:]}"
        )
        if not body.get("stream"):
            return self.send(200, {}, whole)
        lines = [f"event: {it.get('type', 'message')}\ndata: {json.dumps(it)}\n\n" for it in events]
        self.start(200, {"content-type": "text/event-stream"}, len("".join(lines)))
        for line in lines:
            self.wfile.write(line.encode())
            if mishap and "Done" in line:
                break

    def start(self, status, headers, length):
        self.send_response(status)
        for name, value in {"content-length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, status, headers, body):
        text = json.dumps(body).encode()
        self.start(status, {"content-type": "application/json", **headers}, len(text))
        self.wfile.write(text)


def chat(body, number, call, text):
    head = {"id": f"chat{number}", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    message = {"role": "assistant", "content": None if call else text}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        message["tool_calls"] = [{"index": 0, "id": call[0], "type": "function", "function": function}]
    end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    deltas = [message] if call else [message | {"content": text[:5]}, {"content": text[5:]}]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), end | {"delta": {}}]
    chunks = [{"choices": [choice]} for choice in choices] + [{"choices": [], "usage": usage}]
    whole = head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    return whole, [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]


def responses(body, number, call, text):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "role": "assistant", "content": [part]}
    if call:
        item = {
            "type": "function_call",
            "call_id": call[0],
            "name": call[1],
            "arguments": json.dumps(call[2]),
        }
    item |= {"id": f"item{number}", "status": "completed"}
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {
        "id": f"resp{number}",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "tools": [],
    }
    whole |= {
        "output": [item],
        "usage": usage,
        "status": "completed",
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0, "logprobs": []}
    deltas = (
        []
        if call
        else [place | {"type": "response.output_text.delta", "delta": it} for it in (text[:5], text[5:])]
    )
    events = [
        {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}},
        *deltas,
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": place} for place, event in enumerate(events)]


def messages(body, number, call, text):
    block, start = {"type": "text", "text": text}, {"text": ""}
    deltas = [{"type": "text_delta", "text": it} for it in (text[:5], text[5:])]
    if call:
        block, start = {"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}, {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call[2])}]
    usage = {"input_tokens": 1000, "output_tokens": 100}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    head = {
        "id": f"msg{number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "usage": usage,
    }
    return head | stop | {"content": [block]}, [
        {"type": "message_start", "message": head | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | start},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
