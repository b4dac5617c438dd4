"""The bundled language model: llama.cpp's server, inside this process."""

import re
import secrets
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

import xllamacpp

from talkover.engines.base import ToolSpec
from talkover.engines.local.convert import GGUF_FILE, convert_smollm
from talkover.engines.local.store import converted, loading
from talkover.engines.openai.chat import Chat, ChatMessage, ToolCall

SLOTS = 2
"""Replies written at once. Further ones wait."""
CONTEXT = 2048
"""Tokens for each slot: the instructions, the history, two minutes of speech and the reply."""
MAX_TOKENS = 200
"""About a minute of speech. A small model that goes on for longer is rambling."""
REUSE = 8
"""The shortest run of tokens moved up in the cache, and not read again, when old history is dropped."""

# Just inside the opening bracket of a control token, such as <|im_end|>, </s> or [INST].
_CONTROL = re.compile(r"(?<=<)(?=[^\s<>]+>)|(?<=\[)(?=/?[A-Z_]+\])")


class LlamaChat(Chat):
    """llama.cpp reads control tokens anywhere in a prompt, so typed text could end its turn and forge
    another. A space in each keeps it text."""

    def stream(
        self, messages: Sequence[ChatMessage], specs: Sequence[ToolSpec] = (), *, may_call: bool = True
    ) -> AsyncGenerator[str | ToolCall, None]:
        plain = [message | {"content": _CONTROL.sub(" ", message["content"])} for message in messages]
        return super().stream(plain, specs, may_call=may_call)


class LlamaServer:
    """Serves `model` at `url`, on loopback and only to those who have `key`."""

    def __init__(self, model: str, *, threads: int) -> None:
        self.key = secrets.token_urlsafe()
        params = xllamacpp.CommonParams()
        params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [self.key]
        params.ui = params.endpoint_slots = False
        params.verbosity = -1
        params.n_parallel, params.n_ctx, params.n_predict = SLOTS, SLOTS * CONTEXT, MAX_TOKENS
        params.n_cache_reuse = REUSE
        params.slot_prompt_similarity = 0.001  # stay in the same slot even when only the instructions match
        params.cache_ram_mib = 0  # or it keeps up to 8 GB of old conversations
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        params.sampling.temp = 0  # a small model is right most often at its likeliest
        with loading(model, "a SmolLM2 repository or a GGUF file"):
            path = Path(model).expanduser()
            params.model.path = str(path if path.exists() else converted(model, convert_smollm) / GGUF_FILE)
            self._server = xllamacpp.Server(params)
        self.url = f"{self._server.listening_address}/v1"

    def close(self) -> None:
        self._server = None  # it stops when its last reference goes
