"""Every error that talkover raises on purpose. The class says who is at fault.

TalkoverError
    ConfigError       the operator: a setting, a credential or a package is wrong or missing
    InputError        the caller: a file, a chunk or an argument cannot be used
    ProtocolError     the other end of a device connection refused us or broke the protocol
    ProviderError     a speech or language service failed
    StoreError        the database is locked, full or out of reach (in `talkover.server.store`)
    ToolError         a tool could not do what a model asked
"""


class TalkoverError(Exception):
    """The message names the cause, and holds no secret, audio or transcript."""


class ConfigError(TalkoverError):
    """A setting, a credential or an optional package is wrong or missing."""


class InputError(TalkoverError, ValueError):
    """A file, a chunk or an argument cannot be used."""


class ProtocolError(TalkoverError):
    """The other end of a device connection refused us or broke the protocol."""


class ToolError(TalkoverError):
    """Raise it in a tool to tell the model what went wrong. The message goes to the model, and to no log."""


class ProviderError(TalkoverError):
    """A speech or language service failed. Its support desk asks for `log_id`."""

    def __init__(
        self, message: str, *, code: str | None = None, log_id: str | None = None, retryable: bool = False
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.log_id = log_id
        self.retryable = retryable

    def __str__(self) -> str:
        facts = [f"{name} {value}" for name, value in (("code", self.code), ("log id", self.log_id)) if value]
        return f"{self.message} ({', '.join(facts)})" if facts else self.message
