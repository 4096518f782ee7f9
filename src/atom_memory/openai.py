"""A model and an embedder for any OpenAI-compatible endpoint. Needs the `openai` extra."""

import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, ValidationError

from atom_memory import (
    EmbedderError,
    InvalidInput,
    ModelError,
    ModelReply,
    ModelRequest,
    ModelUnavailable,
    RequestRejected,
)
from atom_memory._values.checks import check_count
from atom_memory._values.escaping import one_line

__all__ = ["OpenAIEmbedder", "OpenAIModel"]

_Body = TypeVar("_Body", bound=BaseModel)
_LimitParameter = Literal["max_tokens", "max_completion_tokens"]
_OPENAI_HOST = "api.openai.com"
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_DETAIL_CHARACTERS = 300
_ADVICE = {
    401: "Check the API key.",
    402: "Check the account's credit.",
    403: "Check that the API key may use this model.",
    404: "Check the model's name and the base URL, which usually ends in /v1.",
}


# The client does not validate what it receives, and compatible servers leave out fields that its types promise.
class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class _Embedding(BaseModel):
    index: int
    embedding: list[FiniteFloat] = Field(min_length=1)


class _Embeddings(BaseModel):
    data: list[_Embedding]


class OpenAIModel:
    """The Writer's model. It never retries, since the Writer does. `extra` is added to the body of each request.

    `base_url` defaults to OPENAI_BASE_URL, and then to OpenAI. OPENAI_API_KEY is sent to that default only.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 600.0,
        extra: Mapping[str, Any] | None = None,
        limit_parameter: _LimitParameter | None = None,
    ) -> None:
        if limit_parameter not in (None, "max_tokens", "max_completion_tokens"):
            raise InvalidInput(f"limit_parameter is 'max_tokens' or 'max_completion_tokens', not {limit_parameter!r}.")
        self.model = model
        self._endpoint = _Endpoint(model, base_url, api_key, timeout, extra, retries=0)
        # OpenAI's reasoning models reject the older name, and a server that lacks the newer one sets no limit at all.
        is_openai = self._endpoint.host.endswith((".openai.com", ".openai.azure.com"))
        self._limit_parameter = limit_parameter or ("max_completion_tokens" if is_openai else "max_tokens")

    def __call__(self, request: ModelRequest) -> ModelReply:
        schema = {"name": request.step, "strict": True, "schema": request.schema}
        body = {
            "messages": request.messages,
            "response_format": {"type": "json_schema", "json_schema": schema},
            self._limit_parameter: request.max_output_tokens,
        }
        completion = self._endpoint.post("/chat/completions", body, _Completion)
        choice, usage = completion.choices[0], completion.usage or _Usage()
        if choice.message.refusal or choice.finish_reason == "content_filter":
            # Without the refusal's words: they may repeat the messages, and the reason for a failure is stored.
            raise RequestRejected(f"{self._endpoint.name} refused the content of this request.")
        return ModelReply(
            choice.message.content or "", usage.prompt_tokens, usage.completion_tokens, choice.finish_reason == "length"
        )


class OpenAIEmbedder:
    """An embedder. The endpoint, the key and `extra` work as in `OpenAIModel`.

    `dimensions` is the length to expect. Without it, opening a store makes one request to find out.
    Each text is cut to `max_bytes`, since one text past the model's limit would get no vector at all.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 60.0,
        extra: Mapping[str, Any] | None = None,
        dimensions: int | None = None,
        query_prefix: str = "",
        document_prefix: str = "",
        batch_size: int = 32,
        max_bytes: int = 8000,
        retries: int = 2,
    ) -> None:
        check_count(batch_size, "batch_size", 1)
        check_count(max_bytes, "max_bytes", 4)
        check_count(retries, "retries", 0)
        if dimensions is not None:
            check_count(dimensions, "dimensions", 1)
            self.dimensions = dimensions
        self._endpoint = _Endpoint(model, base_url, api_key, timeout, extra, retries)
        self._prefixes = {"query": query_prefix, "document": document_prefix}
        self._batch_size, self._max_bytes = batch_size, max_bytes
        # The id leaves out the URL: a server that moves to another port still makes the same vectors.
        variant = json.dumps([document_prefix, dict(extra or {})], sort_keys=True).encode()
        self.id = f"openai:{model}" + (f":{sha256(variant).hexdigest()[:8]}" if document_prefix or extra else "")

    @cached_property
    def dimensions(self) -> int:
        return len(self._vectors(["length"])[0])

    def embed(self, texts: Sequence[str], purpose: Literal["query", "document"]) -> NDArray[np.float32]:
        prefix = self._prefixes[purpose]
        inputs = [(prefix + text).encode(errors="replace")[: self._max_bytes].decode(errors="ignore") for text in texts]
        vectors = np.empty((len(inputs), self.dimensions), np.float32)
        for start in range(0, len(inputs), self._batch_size):
            batch = self._vectors(inputs[start : start + self._batch_size])
            if others := {len(vector) for vector in batch} - {self.dimensions}:
                raise EmbedderError(
                    f"{self._endpoint.name} returned a vector of {min(others)} dimensions, not {self.dimensions}."
                )
            vectors[start : start + len(batch)] = batch
        return vectors

    def _vectors(self, texts: list[str]) -> list[list[float]]:
        try:
            reply = self._endpoint.post("/embeddings", {"input": texts, "encoding_format": "float"}, _Embeddings)
        except ModelError as error:
            raise EmbedderError(str(error)) from None
        rows = sorted(reply.data, key=lambda row: row.index)
        if [row.index for row in rows] != list(range(len(texts))):
            raise EmbedderError(f"{self._endpoint.name} did not return one vector for each of {len(texts)} texts.")
        return [row.embedding for row in rows]


class _Endpoint:
    """The one place where the client is called and its errors are translated."""

    def __init__(
        self,
        model: str,
        base_url: str | None,
        api_key: str | None,
        timeout: float,
        extra: Mapping[str, Any] | None,
        retries: int,
    ) -> None:
        try:
            import openai
        except ImportError as error:
            raise InvalidInput("This needs the openai client. In a clone, run: pip install '.[openai]'") from error
        if not isinstance(model, str) or not model.strip():
            raise InvalidInput(f"The model is a name that the endpoint knows, not {model!r}.")
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidInput(f"timeout must be a positive number of seconds, not {timeout!r}.")
        try:
            self._fixed = {"model": model, **(extra or {})}
            json.dumps(self._fixed, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"extra must be a mapping that JSON can hold: {error}.") from None

        default_url = os.environ.get("OPENAI_BASE_URL") or f"https://{_OPENAI_HOST}/v1"
        url = default_url if base_url is None else base_url
        self.host, address = _host_and_address(url)
        self.name = f"The model {model!r} at {address}"
        is_default = url.rstrip("/") == default_url.rstrip("/")
        self._key = _checked_key(os.environ.get("OPENAI_API_KEY", "") if api_key is None and is_default else api_key)
        if not self._key and self.host == _OPENAI_HOST:
            raise InvalidInput("OpenAI needs a key. Set OPENAI_API_KEY, or give the base URL of another endpoint.")
        # The client insists on a key, and would take one from the environment.
        self._client = openai.OpenAI(base_url=url, api_key=self._key or "none", timeout=timeout, max_retries=retries)

        # The client adds headers that describe this machine, and others from OPENAI_* variables, which may be secret.
        self._headers: dict[str, str | openai.Omit] = {
            name: openai.omit
            for name in self._client.default_headers
            if name.lower().startswith("x-stainless-") or not (is_default or name.lower() in _PLAIN_HEADERS)
        }
        self._headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.omit

    def post(self, path: str, body: Mapping[str, Any], shape: type[_Body]) -> _Body:
        """Errors are raised `from None`: a chained traceback would print the server's reply, which may hold the key."""
        import openai

        try:
            content = self._client.post(
                path,
                body={**body, **self._fixed},
                cast_to=bytes,
                # A redirect would take the messages to a host that the user never named.
                options={"headers": self._headers, "follow_redirects": False},
            )
        except openai.APITimeoutError:
            raise ModelUnavailable(f"{self.name} timed out. A slow model needs a longer timeout.") from None
        except openai.APIConnectionError as error:
            raise ModelUnavailable(f"{self.name} cannot be reached.{self._detail(str(error.__cause__))}") from None
        except openai.APIStatusError as error:
            raise self._translate(error.status_code, error.body, error.response.headers) from None
        try:
            return shape.model_validate_json(content)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            # Gateways answer 200 with a page or an error while the model behind them is down.
            raise ModelUnavailable(
                f"{self.name} did not answer as an OpenAI-compatible endpoint does "
                f"({'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}). If this lasts, check the base URL."
            ) from None

    def _translate(self, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
        fields = body if isinstance(body, dict) else {"message": body}
        kinds = (fields.get("code"), fields.get("type"))
        message = f"{self.name} answered {status}.{self._detail(fields.get('message'))}"
        if "insufficient_quota" in kinds:  # It comes as a 429, but waiting does not help.
            return ModelError(f"{message} {_ADVICE[402]}")
        if "model_not_found" in kinds:
            return ModelError(f"{message} {_ADVICE[404]}")
        if status in (408, 409, 429) or status >= 500:  # What the client itself would retry.
            return ModelUnavailable(message, _retry_after(headers))
        if "unsupported_parameter" in kinds or "unsupported_value" in kinds:
            return ModelError(f"{message} Check `extra` and `limit_parameter`.")
        if status in (400, 413, 422):
            return RequestRejected(message)
        return ModelError(f"{message} {_ADVICE.get(status, 'Check the base URL.')}")

    def _detail(self, text: object) -> str:
        """Someone else's words, as one short line with no key and no control characters."""
        if not isinstance(text, str) or not text.strip():
            return ""
        text = text.replace(self._key, "[key]") if self._key else text
        return f" {one_line(text, _DETAIL_CHARACTERS)!r}."


def _host_and_address(url: str) -> tuple[str, str]:
    """The host, and the host with its port. The URL may hold a password, so the error does not repeat it."""
    import httpx2

    problem = InvalidInput("The base URL must look like http://localhost:11434/v1.")
    try:
        parts = httpx2.URL(url)
        parts.raw_host.decode().encode("idna")  # As the socket module will, outside the client's error handling.
    except (httpx2.InvalidURL, TypeError, ValueError):
        raise problem from None
    if parts.scheme not in ("http", "https") or not parts.host or not 0 <= (parts.port or 0) < 2**16:
        raise problem
    return parts.host, parts.netloc.decode()


def _checked_key(key: str | None) -> str:
    """Checked here, because the HTTP library's error for a header that it cannot send would print the key."""
    key = "" if key is None else key
    if not isinstance(key, str) or not (key.isascii() and key.strip().isprintable()):
        raise InvalidInput("The API key must be one line of ASCII text.")
    return key.strip()


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from milliseconds, seconds or a date. The client reads them in that order, but privately."""
    for name, in_a_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / in_a_second
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    try:
        date = parsedate_tz(headers.get("retry-after"))
        return None if date is None else max(0.0, mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None
