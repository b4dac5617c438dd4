"""The gateway's settings: flags, then `TALKOVER_*` variables, then `talkover.toml`."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_origin

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    PrivateAttr,
    SecretStr,
    ValidationError,
    field_validator,
)

from talkover.agent.tables import ChatAgentConfig, McpConfig
from talkover.agent.task_config import InteractionMode, ResultDelivery, TaskConfig
from talkover.engines import ENGINES
from talkover.errors import ConfigError

_PREFIX = "TALKOVER_"
_CLIENT_VARIABLES = {"TALKOVER_TOKEN", "TALKOVER_URL"}
_DEFAULT_FILE = Path("talkover.toml")

MIN_SECRET_LENGTH = 32
"""Characters. RFC 7518 asks for an HS256 key as long as the hash."""

_Model = TypeVar("_Model", bound=BaseModel)


def _registered(name: str) -> str:
    if name not in ENGINES:
        raise ValueError(f"the engine must be one of {', '.join(ENGINES)}")
    return name


EngineName = Annotated[str, AfterValidator(_registered)]
_Port = Annotated[int, Field(ge=0, le=65535)]
_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseModel):
    """Everything an operator can set. `docs/configuration.md` describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    host: str = Field(default="127.0.0.1", min_length=1)
    port: _Port = 8000
    tcp_port: _Port = 8007
    public_url: str | None = None
    trusted_proxies: tuple[IPvAnyNetwork, ...] = (ip_network("127.0.0.1"), ip_network("::1"))
    engine: EngineName = "local"
    engine_url: str | None = Field(default=None, repr=False)
    data_dir: Path = Field(default_factory=lambda: user_data_path("talkover"))
    database_url: SecretStr | None = None
    history_retention_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    api_key: SecretStr | None = Field(default=None, min_length=1)
    signing_secret: SecretStr | None = Field(default=None, min_length=MIN_SECRET_LENGTH)
    open_duplex: bool = False
    open_characters_per_minute: int = Field(default=60, gt=0)
    token_lifetime_s: int = Field(default=4 * 3600, gt=0)
    frame_ms: int = Field(default=100, ge=20, le=100)
    shards: int | None = Field(default=None, ge=1)
    opus_form: Literal["big-endian", "little-endian", "bare"] = "big-endian"
    opus_complexity: int | None = Field(default=None, ge=0, le=10)
    pause_on_speech: bool = True
    vad_silence_ms: int = Field(default=700, gt=0)
    greeting: str | None = None
    auth_timeout_s: _Seconds = 5
    idle_timeout_s: _Seconds = 300
    tool_timeout_s: _Seconds = 30
    agent: str | None = None
    profile: Literal["voice"] | None = None
    interaction_mode: InteractionMode | None = None
    result_delivery: ResultDelivery | None = None
    tasks: TaskConfig = TaskConfig()
    tools: tuple[str, ...] = ()
    mcp: dict[str, McpConfig] = {}
    chat_agent: ChatAgentConfig | None = None
    max_calls: int = Field(default=20_000, gt=0)
    max_calls_per_character: int = Field(default=64, gt=0)
    max_pending_connections: int = Field(default=4096, gt=0)
    max_shard_load: float = Field(default=0.92, gt=0, le=1)
    drain_timeout_s: float = Field(default=25, ge=0, allow_inf_nan=False)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    _engines: dict[str, BaseModel] = PrivateAttr(default_factory=dict)
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        """That of the settings file."""
        return self._folder

    def engine_config(self, name: str) -> BaseModel:
        """The table of the engine registered as `name`."""
        return self._engines.get(name) or _validate(ENGINES[name].config(), {}, (ENGINES[name].section,), [])

    @field_validator("public_url")
    @classmethod
    def _is_base_url(cls, url: str | None) -> str | None:
        return None if url is None else str(HttpUrl(url)).rstrip("/")

    @field_validator("data_dir")
    @classmethod
    def _is_absolute(cls, folder: Path) -> Path:
        return Path(os.path.expanduser(folder)).absolute()

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: object) -> str:
        return str(level).lower()


class _Entry(NamedTuple):
    """One value, and where the operator would go to change it."""

    key: tuple[str, ...]
    value: Any
    origin: str


def load_settings(config_file: Path | None = None, **flags: Any) -> Settings:
    """Read and check all settings, or raise `ConfigError`. A flag that is None is unset."""
    entries = [*_from_file(config_file), *_from_environment()]
    for name, value in flags.items():
        if value is not None:
            entries += _leaves((name,), value, f"--{name.replace('_', '-')}")

    sections = {registration.section for registration in ENGINES.values()}
    own = _nest([entry for entry in entries if entry.key[0] not in sections])
    settings = _validate(Settings, _split_lists(Settings, own), (), entries, tables=sorted(sections))
    settings._folder = (config_file or _DEFAULT_FILE).absolute().parent

    # `engine_url` is another name for a key of the default engine, and ranks as its source does.
    default = ENGINES[settings.engine]
    url_key = (default.section, default.url_field)
    entries = [entry._replace(key=url_key) if entry.key == ("engine_url",) else entry for entry in entries]
    tables = _nest(entries)
    # An engine with no table is not imported until it is used.
    for name, engine in ENGINES.items():
        if engine.section in tables:
            table = _split_lists(engine.config(), tables[engine.section])
            settings._engines[name] = _validate(engine.config(), table, (engine.section,), entries)
    return settings


def _from_file(path: Path | None) -> Iterator[_Entry]:
    if path is None and not _DEFAULT_FILE.exists():
        return
    path = path or _DEFAULT_FILE
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    # The same file must name the same database from whichever folder a command runs.
    if isinstance(folder := document.get("data_dir"), str):
        document["data_dir"] = path.parent / os.path.expanduser(folder)
    if isinstance(tasks := document.get("tasks"), dict) and isinstance(tasks.get("trigger_audio_path"), str):
        tasks["trigger_audio_path"] = path.parent / os.path.expanduser(tasks["trigger_audio_path"])
    for name, value in document.items():
        yield from _leaves((name,), value, str(path))


def _from_environment() -> Iterator[_Entry]:
    for name, value in sorted(os.environ.items()):
        if name.startswith(_PREFIX) and name not in _CLIENT_VARIABLES and value:
            yield _Entry(tuple(name.removeprefix(_PREFIX).lower().split("__")), value, name)


def _leaves(key: tuple[str, ...], value: Any, origin: str) -> Iterator[_Entry]:
    if isinstance(value, Mapping):
        yield _Entry(key, {}, origin)
        for name, inner in value.items():
            yield from _leaves((*key, name), inner, origin)
    else:
        yield _Entry(key, value, origin)


def _nest(entries: Sequence[_Entry]) -> dict[str, Any]:
    """Merge into tables. A later entry wins."""
    root: dict[str, Any] = {}
    for key, value, _ in entries:
        opens_table = value == {}
        table = root
        for name in key if opens_table else key[:-1]:
            if not isinstance(table.get(name), dict):
                table[name] = {}
            table = table[name]
        if not opens_table:
            table[key[-1]] = value
    return root


def _split_lists(model: type[BaseModel], table: Any) -> Any:
    """A variable holds only text, so a list may be written with commas."""
    for name, field in model.model_fields.items():
        is_list = get_origin(field.annotation) in (list, tuple)
        if is_list and isinstance(table, dict) and isinstance(table.get(name), str):
            table[name] = [item.strip() for item in table[name].split(",")]
    return table


def _validate(
    model: type[_Model],
    values: Any,
    table: tuple[str, ...],
    entries: Sequence[_Entry],
    tables: Sequence[str] = (),
) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = error.errors(include_input=False)
    lines = []
    for fault in faults:
        key = (*table, *map(str, fault["loc"]))
        name = ".".join(key) + _origin(key, entries)
        if fault["type"] == "extra_forbidden":
            close = get_close_matches(key[-1], [*model.model_fields, *tables], n=1)
            lines.append(f"unknown setting {name}" + (f"; did you mean {close[0]}?" if close else ""))
        else:
            lines.append(f"bad setting {name}: {fault['msg'].removeprefix('Value error, ')}")
    raise ConfigError("\n".join(lines))


def _origin(key: tuple[str, ...], entries: Sequence[_Entry]) -> str:
    for entry in reversed(entries):
        if entry.key[: len(key)] == key or (entry.value != {} and key[: len(entry.key)] == entry.key):
            return f" (from {entry.origin})"
    return ""
