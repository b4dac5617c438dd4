"""Load the local models, and run a cascade on them."""

import os
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import AsyncExitStack, aclosing
from importlib.util import find_spec
from pathlib import Path

from talkover.engines.base import Brief, Conversation, Engine, Listener
from talkover.engines.cascade import Cascade, ChatModel, Detector, Stages
from talkover.engines.local.config import BUNDLED_LLM, LocalConfig
from talkover.engines.openai.chat import Chat
from talkover.errors import ConfigError, ProviderError
from talkover.stream.chunk import Chunk, Transformer
from talkover.stream.line import Line
from talkover.threads import detached

MAX_THREADS = 4
"""Models this small gain little from more."""
OPENMP_SPINS = "3000"
"""Turns that a waiting thread spins before it sleeps. The usual 300,000 are no faster on idle cores,
and over ten times slower on busy ones."""
BUNDLED_HISTORY_CHARS = 1200
"""About six short rounds. Reading more afresh would delay the first word by over a second."""

# Each stage, and the packages that it runs on.
_VOICE = ("a local voice", "onnxruntime", "piper")
_RECOGNIZER = ("local recognition", "ctranslate2", "gguf", "safetensors", "tokenizers")
_MODEL = ("a language model without llm_url", "ctranslate2", "gguf", "safetensors", "xllamacpp")


class LocalEngine(Engine):
    """A `Cascade` of local models. `start` downloads, loads and warms them."""

    reads_text = True
    aligns_text = True
    relays = True

    def __init__(self, config: LocalConfig | None = None) -> None:
        self.config = config or LocalConfig()
        self.calls_tools = self.config.llm_url is not None
        self.instructions = self.config.instructions
        self.sees_images = bool(self.config.llm_url and self.config.llm_sees)
        self._cascade: Cascade | None = None
        self._cleanup = AsyncExitStack()

    @property
    def cascade(self) -> Cascade:
        if self._cascade is None:
            raise ConfigError("the local engine has no models yet: await its start() first")
        return self._cascade

    async def start(self) -> None:
        if self._cascade:
            return
        try:
            stages, model = await detached(self._load)
            if self.config.llm_url is None and model is not None:
                await _warm(model)
        except BaseException:
            await self.aclose()
            raise
        self._cascade = Cascade(stages)

    async def survey(self) -> dict[str, bool]:
        models = self._survey_voice() | self._survey_recognizer()
        if self.answers and self.config.llm_url:
            self._model()
        elif self.answers:
            models |= _survey_converted(self.config.llm_model or BUNDLED_LLM, _MODEL)
        return models

    def _survey_voice(self) -> dict[str, bool]:
        _prepare(*_VOICE)
        from talkover.engines.local.piper import is_on_disk

        return {name: is_on_disk(name) for name in self.config.voices}

    def _survey_recognizer(self) -> dict[str, bool]:
        return _survey_converted(self.config.asr_model, _RECOGNIZER)

    def open(self, line: Line, brief: Brief, listener: Listener) -> Conversation:
        return self.cascade.open(line, brief, listener)

    def transform(
        self, source: AsyncIterable[Chunk], brief: Brief | None = None
    ) -> AsyncGenerator[Chunk, None]:
        """As `Cascade.transform`."""
        return self.cascade.transform(source, brief)

    async def aclose(self) -> None:
        self._cascade = None
        await self._cleanup.aclose()

    def _load(self) -> tuple[Stages, ChatModel | None]:
        voice = self.load_voice()
        recognizer = self.load_recognizer(getattr(voice, "language", None))
        model = self._model() if self.answers else None
        return Stages(recognizer, model, voice, Detector(self.config.silence_ms)), model

    def load_voice(self) -> Transformer:
        """The synthesis stage alone. It blocks, and `aclose` closes it."""
        _prepare(*_VOICE)
        from talkover.engines.local.piper import Piper

        voice = Piper(self.config.voices, threads=self._threads)
        self._cleanup.callback(voice.close)
        return voice

    def load_recognizer(self, language: str | None = None) -> Transformer:
        """The recognition stage alone, in `language` unless the settings name one. As `load_voice`."""
        _prepare(*_RECOGNIZER)
        from talkover.engines.local.whisper import Whisper

        config = self.config
        recognizer = Whisper(config.asr_model, language=config.language or language, threads=self._threads)
        self._cleanup.callback(recognizer.close)
        return recognizer

    @property
    def _threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.config.threads or min(cores or 1, MAX_THREADS)

    def _model(self) -> ChatModel:
        config = self.config
        if config.llm_url:
            chat = Chat(config.llm_url, config.llm_model, api_key_env=config.llm_api_key_env)
            self._cleanup.push_async_callback(chat.aclose)
            return ChatModel(chat, config.instructions, sees=config.llm_sees)

        _prepare(*_MODEL)
        from talkover.engines.local.llama import LlamaChat, LlamaServer

        server = LlamaServer(config.llm_model or BUNDLED_LLM, threads=self._threads)
        self._cleanup.callback(server.close)
        bundled = LlamaChat(server.url, api_key=server.key)
        self._cleanup.push_async_callback(bundled.aclose)
        return ChatModel(bundled, config.instructions, BUNDLED_HISTORY_CHARS, calls_tools=False)


def _prepare(purpose: str, *runtimes: str) -> None:
    os.environ.setdefault("GOMP_SPINCOUNT", OPENMP_SPINS)  # read when a runtime is first imported
    if missing := [name for name in ("huggingface_hub", *runtimes) if find_spec(name) is None]:
        raise ConfigError(
            f"{purpose} needs {', '.join(missing)}: "
            'run pip install ".[local]" in talkover\'s source folder, or choose another engine'
        )


def _survey_converted(name: str, stage: tuple[str, ...]) -> dict[str, bool]:
    _prepare(*stage)
    from talkover.engines.local.store import folder_of

    return {name: Path(name).expanduser().exists() or folder_of(name).is_dir()}


async def _warm(model: ChatModel) -> None:
    """Have the server read the instructions now, and not while the first caller waits."""
    messages = [
        {"role": "system", "content": model.instructions or ""},
        {"role": "user", "content": "Hello."},
    ]
    try:
        async with aclosing(model.chat.stream(messages)) as answer:
            await anext(answer, None)
    except ProviderError as error:
        raise ConfigError(f"llm_model cannot chat, or the instructions are too long: {error}") from error
