"""The two ways in which the library feeds the translation service. Each input route is one session."""

from typing import TYPE_CHECKING, cast

from talkover.engines.realtime.gate import GatedCall
from talkover.errors import InputError, ProviderError, TalkoverError
from talkover.stream.chunk import Chunk, pcm_mime

if TYPE_CHECKING:
    from talkover.engines.doubao.ast import Ast


class Realtime(GatedCall):
    """Results are published as they come. Audio needs no markers. Any failure of the provider is fatal."""

    capturing = False
    _uploading = False

    async def start_turn(self, chunk: Chunk) -> None:
        await self.submit()
        await self.sent()
        await self.settle()
        self.input_id, self.capturing = chunk.stream_id, True

    async def hear(self, chunk: Chunk, audio: bytes) -> None:
        if not self.capturing or chunk.stream_id != self.input_id:
            await self.start_turn(chunk)
        await self.listen(chunk, audio)

    async def listen(self, chunk: Chunk, audio: bytes) -> None:
        """The service's idle limit runs from the start of a session, so only audio opens one."""
        if not self._uploading:
            self._uploading = True
            self.conversation.begin_utterance()
            self._record(b"", bos=True)
        await super().hear(chunk, audio)

    async def upload(self, pcm: bytes) -> None:
        if self._uploading and pcm:
            self._record(pcm)
            await super().upload(pcm)

    async def end_turn(self, chunk: Chunk) -> None:
        if chunk.stream_id == self.input_id:
            await self.submit()

    async def submit(self) -> None:
        await self.flush(keep=self._uploading)
        if self._uploading:
            self._record(b"", eos=True)
            self.conversation.end_utterance()
        self.capturing = self._uploading = False

    async def finish(self) -> None:
        await self.submit()
        await self.sent()
        await self.settle()

    def void_turn(self) -> None:
        self._uploading = False
        self.scope.discard_mic()
        if self.gate is not None:
            self.gate.discard()

    def is_owed(self) -> bool:
        return self.conversation.owes_reply

    def on_change(self, loss: ProviderError | None) -> None:
        if loss is not None:
            self.on_silence(loss)
        super().on_change(loss)

    def on_silence(self, error: ProviderError) -> None:
        self.void_turn()
        self.scope.crash(error)

    def on_error(self, error: TalkoverError) -> None:
        if self.conversation.is_up:
            super().on_error(error)

    def _record(self, pcm: bytes, bos: bool = False, eos: bool = False) -> None:
        if cast("Ast", self.adapter).config.record_input:
            chunk = Chunk(self.input_id or "", "user", "history.user_audio", pcm, pcm_mime(16_000), bos, eos)
            self.destination()(chunk)


class PushToTalk(Realtime):
    """Nothing of a turn comes out before its EOS. Another BOS, or an EOS with an error, discards it."""

    async def start_turn(self, chunk: Chunk) -> None:
        if self.capturing:
            await self._abandon()
        await super().start_turn(chunk)
        self.open_gate(chunk.stream_id)

    async def hear(self, chunk: Chunk, audio: bytes) -> None:
        if not self.capturing or chunk.stream_id != self.input_id:
            raise InputError(f"push-to-talk audio of {chunk.stream_id!r} came outside its BOS and EOS")
        if self.gate and self.gate.is_holding:
            await self.listen(chunk, audio)

    async def end_turn(self, chunk: Chunk) -> None:
        if not self.capturing or chunk.stream_id != self.input_id:
            raise InputError(f"the push-to-talk EOS of {chunk.stream_id!r} ends no turn")
        if chunk.error:
            await self._abandon()
        await self.submit()
        if self.gate is not None:
            self.gate.commit()

    async def finish(self) -> None:
        if self.capturing:
            await self._abandon()
        await super().finish()

    async def _abandon(self) -> None:
        self.void_turn()
        self.conversation.interrupt()
        await self.submit()
