"""What each stage of a cascade is given, and what it must give back."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from talkover.engines.base import Brief
from talkover.engines.cascade.detector import Detector
from talkover.errors import ProviderError, TalkoverError
from talkover.stream.chunk import Chunk, Transformer


@runtime_checkable
class Briefed(Protocol):
    """A stage that depends on the call: on its language, voice, history or tools."""

    def briefed(self, brief: Brief) -> Transformer:
        """The stage to use in its place. Asked before every `transform`, so it must be cheap."""


@dataclass(frozen=True, slots=True)
class Stages:
    """Each is any transformer. It fails by raising, or with an error EOS."""

    recognizer: Transformer
    """Run for each utterance: a route as the detector gives it, to transcript text."""
    model: Transformer | None
    """Run for each reply: the user's text, to the reply's. An EOS has what came before it spoken.
    One that wants `Brief.image` has a true attribute `sees`. A speech shell needs none."""
    voice: Transformer
    """Run for each sentence: its text without markup, to mono PCM at any rate."""
    detector: Transformer = field(default_factory=Detector)
    """The microphone, to a route for each utterance. An empty chunk marks a pause, until more audio."""

    async def run(
        self,
        name: Literal["detector", "recognizer", "model", "voice"],
        brief: Brief,
        source: AsyncIterable[Chunk],
    ) -> AsyncGenerator[Chunk, None]:
        """The output of one stage. However it fails, this raises a `TalkoverError`."""
        stage: Transformer = getattr(self, name)
        try:
            if isinstance(stage, Briefed):
                stage = stage.briefed(brief)
            async with aclosing(stage.transform(source)) as output:
                async for chunk in output:
                    if chunk.error:
                        message = f"the {name} stage failed: {chunk.error}"
                        raise ProviderError(message, code=chunk.error_code, retryable=chunk.retryable)
                    yield chunk
        except TalkoverError:
            raise
        except Exception as error:
            # Only the type is named, as a stranger's message may quote the conversation.
            raise ProviderError(f"the {name} stage raised {type(error).__name__}") from error
