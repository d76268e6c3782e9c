"""The [judge] table, which the options of `affectline score overlap` mirror."""

import json
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, JsonValue, field_validator, model_validator

from affectline.errors import did_you_mean
from affectline.settings import Settings

_KEY_BELONGS = "A key belongs in the environment; a refused request names the variable."
_FIELD_BELONGS = "A field of the request belongs in [judge.request]."


class Judge(Settings):
    """The settings of the language model that judges explanations, and of its server."""

    # A refused URL may hold a password.
    model_config = ConfigDict(hide_input_in_errors=True)

    url: str
    model: str = Field(min_length=1)
    concurrency: int = Field(default=8, ge=1, le=256)
    timeout_s: float = Field(default=120.0, gt=0, le=3600)
    # Of one reply, with a reasoning model's thoughts.
    max_tokens: int = Field(default=2048, ge=1)
    # Further fields of every request, as the server's API names them. None leaves one out.
    request: dict[str, JsonValue] = Field(default_factory=dict)
    # TOML has no None.
    omit: tuple[Literal["temperature", "max_tokens"], ...] = ()

    @property
    def changed_fields(self) -> dict[str, Any]:
        """The fields in which requests differ from the default. One that is left out is None."""
        changed = self.request | dict.fromkeys(self.omit)
        return {
            name: changed[name] for name in sorted(changed) if (name, changed[name]) != ("temperature", 0)
        }

    @property
    def request_fields(self) -> dict[str, Any]:
        """The fields that are sent beside the model's name and the messages."""
        # OpenAI refuses a request with both limits.
        limit = {} if self.request.get("max_completion_tokens") else {"max_tokens": self.max_tokens}
        fields = {"temperature": 0, **limit, **self.changed_fields}
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @model_validator(mode="before")
    @classmethod
    def _is_a_table(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError("write it as a [judge] table, with `url` and `model`.")
        for name in table.keys() - cls.model_fields.keys():
            secret = name.endswith(("key", "token", "password"))
            remedy = _KEY_BELONGS if secret else f"{did_you_mean(name, cls.model_fields)} {_FIELD_BELONGS}"
            raise ValueError(f"it has no `{name}`. {remedy}")
        return table

    @field_validator("request")
    @classmethod
    def _can_be_sent(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if "api_key" in fields:
            raise ValueError(f"remove `api_key`, since the fields are stored. {_KEY_BELONGS}")
        if "extra_body" in fields:
            raise ValueError("`extra_body` is a word of OpenAI's Python client. Give its fields directly.")
        if reserved := [
            name for name in ("model", "messages", "stream") if fields.get(name, False) is not False
        ]:
            raise ValueError(f"remove `{reserved[0]}`, which Affectline sets.")
        json.dumps(fields, allow_nan=False)
        return fields

    @field_validator("url", mode="before")
    @classmethod
    def _is_a_base_url(cls, url: Any) -> str:
        """Returns the URL normalised. No error quotes it, since it may hold a password."""
        url = str(url).strip()
        if set(url) & set("@?#"):
            raise ValueError(f"remove the password or query from the URL, which is stored. {_KEY_BELONGS}")
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not (valid and url.isascii() and url.isprintable() and " " not in url):
            raise ValueError("write the server's base URL, such as http://127.0.0.1:8000/v1.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        return f"{parts.scheme}://{parts.netloc.lower()}{path}"
