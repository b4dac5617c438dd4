"""The settings of tool servers and of the ready agent. `docs/tools.md` describes each field."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, field_validator, model_validator


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class McpConfig(_Table):
    """One `[mcp.NAME]` table."""

    command: tuple[str, ...] = Field(default=(), repr=False)
    cwd: Path | None = None
    pass_env: tuple[str, ...] = ()
    url: HttpUrl | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    headers_env: dict[str, str] = {}
    tools: tuple[str, ...] | None = None
    start_timeout_s: float = Field(default=60, gt=0, allow_inf_nan=False)

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: object) -> object:
        if isinstance(command, str):
            raise ValueError('write it as a list, such as ["python", "server.py"]')
        return command

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.command and (self.api_key_env or self.headers_env):
            raise ValueError("api_key_env and headers_env go with url; a command takes pass_env")
        if self.url and (self.cwd or self.pass_env):
            raise ValueError("cwd and pass_env go with command; a url takes api_key_env or headers_env")
        return self


class ChatAgentConfig(_Table):
    """The `[chat_agent]` table."""

    url: str = Field(repr=False)
    model: str | None = None
    api_key_env: str | None = None
    instructions: str | None = None
    vision: bool = False
    max_rounds: int = Field(default=20, ge=1)
