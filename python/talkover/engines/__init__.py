"""The engines, by the names that settings and characters use."""

from dataclasses import dataclass
from pkgutil import resolve_name

from pydantic import BaseModel

from talkover.engines.base import Engine


@dataclass(frozen=True, slots=True)
class Registration:
    """Where an engine's settings and code are. Both are `module:name`, imported on first use."""

    section: str
    """Its table in `talkover.toml`."""
    config_path: str
    factory_path: str
    url_field: str
    """The setting that `--engine-url` fills."""

    def config(self) -> type[BaseModel]:
        model: type[BaseModel] = resolve_name(self.config_path)
        return model

    def build(self, config: BaseModel) -> Engine:
        engine: Engine = resolve_name(self.factory_path)(config)
        return engine


ENGINES = {
    "local": Registration(
        "local", "talkover.engines.local.config:LocalConfig", "talkover.engines.local:LocalEngine", "llm_url"
    ),
    "doubao-cascade": Registration(
        "cascade",
        "talkover.engines.doubao.cascade:DoubaoCascadeConfig",
        "talkover.engines.doubao.cascade:DoubaoCascade",
        "base_url",
    ),
    "doubao-duplex": Registration(
        "duplex",
        "talkover.engines.doubao.duplex.config:DuplexConfig",
        "talkover.engines.doubao.duplex:Duplex",
        "endpoint",
    ),
    "doubao-dialogue": Registration(
        "dialogue",
        "talkover.engines.doubao.dialogue.config:DialogueTable",
        "talkover.engines.doubao.dialogue:Dialogue.from_table",
        "base_url",
    ),
    "doubao-translate": Registration(
        "translate",
        "talkover.engines.doubao.ast.config:AstTable",
        "talkover.engines.doubao.ast:Ast.from_table",
        "base_url",
    ),
    "openai-realtime": Registration(
        "openai",
        "talkover.engines.openai.realtime.config:OpenAIRealtimeConfig",
        "talkover.engines.openai.realtime:OpenAIRealtime",
        "endpoint",
    ),
}
