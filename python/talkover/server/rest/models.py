"""What the character routes take and give. The OpenAPI document is made from these."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from talkover.engines import ENGINES
from talkover.server.config import EngineName
from talkover.server.store import Character
from talkover.stream.chunk import Role

MAX_INSTRUCTIONS = 20_000
"""Characters: several pages, and more than a voice model's context usually has room for."""

_MAX_LABEL = 200
"""Characters in a name, a voice or an npcid."""

Npcid = Annotated[str, Field(min_length=1, max_length=_MAX_LABEL, description="The character's id.")]

# A form has no way to say null.
_blank_is_null = BeforeValidator(lambda value: None if value == "" else value)
_Label = Annotated[Annotated[str, Field(max_length=_MAX_LABEL)] | None, _blank_is_null]


class Body(BaseModel):
    """Other fields are accepted, and listed in the answer's `ignored`."""

    model_config = ConfigDict(extra="allow")

    @property
    def ignored(self) -> list[str]:
        return list(self.model_extra or ())


class Traits(Body):
    """A character. A field that is null or empty leaves the choice to the server's settings."""

    name: _Label = Field(None, description="A label for your own use. The model does not see it.")
    instructions: Annotated[Annotated[str, Field(max_length=MAX_INSTRUCTIONS)] | None, _blank_is_null] = (
        Field(None, description="Who the character is, and how it should answer.")
    )
    voice: _Label = Field(None, description="A voice of its engine.")
    engine: Annotated[EngineName | None, _blank_is_null] = Field(
        None, description=f"One of {', '.join(f'`{name}`' for name in ENGINES)}."
    )
    templateid: None = Field(None, description="Templates are not supported, and naming one is an error.")

    @field_validator("templateid", mode="before")
    @classmethod
    def _no_template(cls, templateid: object) -> None:
        if templateid:
            raise ValueError("templates are not supported; send instructions, voice and engine instead")

    def given(self) -> dict[str, str | None]:
        return self.model_dump(include={"name", "instructions", "voice", "engine"}, exclude_unset=True)


class Change(Traits):
    """`modify_npc` sets the fields that are present, and leaves the others."""

    action: Literal["modify_npc", "delete_npc"]
    npcid: Npcid


class Login(BaseModel):
    npcid: Npcid


class Success(BaseModel):
    status: Literal["success"] = "success"
    code: int = Field(default=200, description="The HTTP status again.")


class Written(Success):
    data: Npcid
    ignored: list[str] = Field(description="Fields of the request that mean nothing here.")


class Token(Success):
    token: str = Field(description="A JWT for the AUTH frame.")
    expires_in: int = Field(description="Seconds for which it opens calls. An open call outlasts it.")


class Found(Success):
    data: Character


class Said(BaseModel):
    id: int = Field(description="Greater for a later message.")
    time: datetime
    role: Role
    text: str = Field(description="Of a reply, only what was heard.")
    interrupted: bool


class HistoryPage(Success):
    data: list[Said] = Field(description="Oldest first.")
    before: int | None = Field(description="Pass it to get the page before this one. Null at the beginning.")
