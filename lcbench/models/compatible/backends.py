"""The servers behind an OpenAI-compatible address: how to tell them apart, and what each reports and accepts."""

import re
from dataclasses import replace
from typing import Any

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line
from lcbench.models.base import IncompleteReply, Loaded, ServerInfo
from lcbench.models.compatible.endpoint import Endpoint, behind_gateway, failure
from lcbench.models.http import Response, dig, list_of, objects_in, positive, text_of
from lcbench.models.ollama import find_model, is_cloud, read_info, read_loaded
from lcbench.models.streams import Json
from lcbench.spec import Thinking

# For servers that don't say whether a model thinks.
_THINKER = re.compile(
    r"think|reason|\br1\b|qwq|qwen3(?!.*(instruct|coder))|gpt-oss|magistral|\bo\d\b|gpt-[5-9]|gemini-(2\.5|[3-9])"
    r"|claude-([a-z]+-)?[5-9]\b",
    re.I,
)
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")


class Backend:
    """A gateway that lcbench doesn't know. It may have nothing but /chat/completions."""

    def __init__(self, endpoint: Endpoint, name: str, level: Thinking, listing: Json) -> None:
        self.endpoint, self.name, self.level, self.listing = endpoint, name, level, listing
        self.entry = _find(listing.get("data"), name)
        self.fields: Json = {}  # sent with every request
        self.takes_temperature = True
        self.limit_field = "max_tokens"
        self.loads_on_demand = False  # its window shows only after a request

    def describe(self, known: ServerInfo) -> ServerInfo:
        """Add what this server reports to what is known from its address."""
        effort = "none" if self.level == "off" else self.level
        return replace(
            behind_gateway(known),
            is_gateway=not known.price_list,
            advertised_tokens=next(filter(None, (positive(self.entry.get(name)) for name in _WINDOW_FIELDS)), None),
            # A gateway may be unable to turn thinking off, so the reply keeps its room to think.
            thinks=self.may_think(self.name),
            thinking_sent={} if self.level == "default" else {"reasoning_effort": effort},
        )

    def loaded(self) -> Loaded:
        return Loaded()

    def count(self, request: Json) -> int | None:
        """The tokens in a chat request's prompt."""
        return None

    def may_think(self, names: str) -> bool:
        return bool(_THINKER.search(names)) or self.level not in ("default", "off")

    def _self_hosted(self, known: ServerInfo) -> ServerInfo:
        # Some paid services run the same programs.
        return known if known.price_list else replace(known, billing="free")

    def _template_thinking(self, known: ServerInfo, *, can_think: bool) -> ServerInfo:
        """Thinking is up to the chat template. Some tokenizers have none, and refuse its switches."""
        switches = {"enable_thinking": self.level != "off", "reasoning_effort": self.level.replace("off", "low")}
        sent = {} if self.level == "default" else {"chat_template_kwargs": switches}
        if self.level == "off" and not can_think:
            # A name doesn't tell everything, so a switch that changes the prompt is sent all the same.
            hello = {"model": self.name, "messages": [{"role": "user", "content": "Hello"}]}
            sent = {} if self.count(hello | sent) in (None, self.count(hello)) else sent
        # Some templates have no way to turn it off, so the reply keeps its room to think.
        return replace(known, thinks=can_think, thinking_sent=sent)

    def _unknown_model(self, names: list[Any]) -> InputError:
        offered = one_line(", ".join(map(text_of, names)), 200)
        fix = f"Name one that it has: {offered}." if 0 < len(names) <= 20 else "Check the name."
        return InputError(f"{self.endpoint.address} has no model {self.name}. {fix}")

    def _require_entry(self) -> None:
        if not self.entry:
            raise self._unknown_model([entry.get("id") for entry in objects_in(self.listing.get("data"))])


class LlamaCpp(Backend):
    def describe(self, known: ServerInfo) -> ServerInfo:
        entries = objects_in(self.listing.get("data"))
        if len(entries) == 1:  # a server with one model answers to any name
            self.entry = entries[0]
        self._require_entry()
        props = self._props()
        file = re.split(r"[/\\]", text_of(props.get("model_path")))[-1]
        size = positive(dig(self.entry, "meta", "size"))
        quantisation = re.search(r"\b(I?Q\d\w*|B?F16|F32|MXFP4)\b", file, re.I)
        known = replace(
            self._self_hosted(known),
            server_version=_version("llama.cpp", props.get("build_info")),
            # It reports no digest, and the name may be an alias. The file and its size still show a change of weights.
            digest=(f"{file} ({size} bytes)" if size else file) or None,
            quantisation=quantisation[0].upper() if quantisation else None,
            advertised_tokens=positive(dig(self.entry, "meta", "n_ctx_train")),
            # Builds that are too old to report `is_sleeping` may cut a prompt instead.
            refuses_overflow="is_sleeping" in props,
            window_fix="start llama-server with -c {tokens} -np 1",
        )
        template = text_of(props.get("chat_template"))
        return self._template_thinking(known, can_think=bool(re.search(r"think|reasoning_effort", template, re.I)))

    def loaded(self) -> Loaded:
        slot = dig(self._props(), "default_generation_settings", "n_ctx")
        return Loaded(positive(slot) or positive(dig(self.entry, "meta", "n_ctx")))

    def count(self, request: Json) -> int | None:
        text = self.endpoint.native("/apply-template", request).get("prompt")
        if not isinstance(text, str):
            return None
        asked = {"model": self.name, "content": text_of(text), "add_special": True}
        tokens = self.endpoint.native("/tokenize", asked).get("tokens")
        return positive(len(tokens)) if isinstance(tokens, list) else None

    def _props(self) -> Json:
        return self.endpoint.native("/props", model=self.name)


class Vllm(Backend):
    def describe(self, known: ServerInfo) -> ServerInfo:
        self._require_entry()
        known = replace(
            self._self_hosted(known),
            server_version=_version("vLLM", self.endpoint.native("/version").get("version")),
            refuses_overflow=True,
            window_fix="start vLLM with --max-model-len {tokens}",
        )
        return self._template_thinking(known, can_think=self.may_think(f"{self.name} {self.entry.get('root')}"))

    def loaded(self) -> Loaded:
        entries = self.endpoint.request("/models").body.get("data")
        entry = _find(entries, self.name)
        parent = _find(entries, text_of(entry.get("parent")))  # a LoRA adapter has its base model's window
        return Loaded(positive(entry.get("max_model_len") or parent.get("max_model_len")))

    def count(self, request: Json) -> int | None:
        return positive(self.endpoint.native("/tokenize", request).get("count"))


class LmStudio(Backend):
    def describe(self, known: ServerInfo) -> ServerInfo:
        model, instance = self._model()
        if not model:  # it would answer with whichever model is loaded
            raise self._unknown_model([entry.get("key") for entry in self._models()])
        self.loads_on_demand = not instance
        allowed = list_of(dig(model, "capabilities", "reasoning", "allowed_options"))
        sent, thinks = {}, dig(model, "capabilities", "reasoning", "default") not in (None, "off")
        if self.level != "default" and len(allowed) > 1:
            effort = self.level.replace("off", "none" if "off" in allowed else "low")
            sent, thinks = {"reasoning_effort": effort}, effort != "none"
        return replace(
            self._self_hosted(known),
            server_version="LM Studio",
            quantisation=text_of(dig(model, "quantization", "name")) or None,
            advertised_tokens=positive(model.get("max_context_length")),
            window_fix="load the model with `lms load --context-length {tokens}`",
            thinks=thinks,
            thinking_sent=sent,
        )

    def loaded(self) -> Loaded:
        return Loaded(positive(dig(self._model()[1], "config", "context_length")))

    def _models(self) -> list[Json]:
        return objects_in(self.endpoint.native("/api/v1/models").get("models"))

    def _model(self) -> tuple[Json, Json]:
        """The model and its loaded instance, either of which the name may stand for."""
        models = self._models()
        for model in models:
            if instance := _find(model.get("loaded_instances"), self.name):
                return model, instance
        model = _find(models, self.name, "key") or _find(models, self.name.partition("@")[0], "key")
        return model, next(iter(objects_in(model.get("loaded_instances"))), {})


class OllamaV1(Backend):
    def describe(self, known: ServerInfo) -> ServerInfo:
        entry = find_model(self.endpoint.native("/api/tags"), self.name)
        shown = self.endpoint.native("/api/show", {"model": self.name})
        if not (entry or shown):
            raise InputError(f"Ollama has no model {self.name}. Run `ollama pull {self.name}`.")
        known = replace(known, server_version=_version("Ollama", self.endpoint.native("/api/version").get("version")))
        self._info = info = read_info(known, shown, entry, self.level)
        self.loads_on_demand = info.cuts_from_start
        think = info.thinking_sent.get("think")
        effort = self.level.replace("off", "low") if think is True else think or "none"
        return replace(info, thinking_sent={} if think is None else {"reasoning_effort": effort})

    def loaded(self) -> Loaded:
        return read_loaded(self.endpoint.native("/api/ps"), self._info) if self.loads_on_demand else Loaded()


class OpenRouter(Backend):
    def describe(self, known: ServerInfo) -> ServerInfo:
        # Suffixes such as ":nitro" choose a route, and aren't listed. Nor are presets or embedding models.
        self.entry = self.entry or _find(self.listing.get("data"), self.name.partition(":")[0])
        accepted = self.entry.get("supported_parameters")
        accepted = accepted if isinstance(accepted, list) else ["temperature", "structured_outputs", "reasoning"]
        # Otherwise it drops the middle of a prompt that is too long for a small window.
        self.fields = {"plugins": [{"id": "context-compression", "enabled": False}]}
        self.takes_temperature = "temperature" in accepted
        effort = self.level.replace("off", "low" if dig(self.entry, "reasoning", "mandatory") else "none")
        can_think = "reasoning" in accepted
        return replace(
            known,
            billing="metered",
            price_list="openrouter",
            takes_schema="structured_outputs" in accepted,
            advertised_tokens=self.loaded().window,
            output_limit=positive(dig(self.entry, "top_provider", "max_completion_tokens")),
            thinks=can_think and effort != "none",
            thinking_sent={"reasoning": {"effort": effort}} if can_think and effort != "default" else {},
        )

    def loaded(self) -> Loaded:
        return Loaded(positive(self.entry.get("context_length")))


class OpenAi(Backend):
    def describe(self, known: ServerInfo) -> ServerInfo:
        self.limit_field = "max_completion_tokens"
        known = replace(known, billing="metered", price_list="openai", refuses_overflow=True)
        # Its list of models doesn't say what each accepts, so that is read from the name.
        name = self.name.removeprefix("ft:")
        if re.match(r"gpt-[34]|chatgpt", name) or "-chat" in name:
            return known
        least = "low" if re.match(r"o\d", name) else "minimal" if re.match(r"gpt-5(-|$)", name) else "none"
        effort = self.level.replace("off", least)
        self.takes_temperature = effort == "none"
        sent = {} if effort == "default" else {"reasoning_effort": effort}
        if re.match(r"gpt-(5\.([6-9]|\d\d)|[6-9])", name):
            # Left to itself it would charge for caching each whole prompt, which no other request repeats.
            self.fields["prompt_cache_options"] = {"mode": "explicit"}
        # Other models may refuse "none" and get the nearest level, so their replies keep the room to think.
        takes_none = re.match(r"gpt-5\.\d(?!.*(pro|codex))", name)
        return replace(known, thinks=effort != "none" or not takes_none, thinking_sent=sent)


def recognise(endpoint: Endpoint, known: ServerInfo, level: Thinking) -> Backend:
    name = known.model
    response = _list_models(endpoint, name)
    listing = response.body if response and response.status == 200 else {}
    entries = objects_in(listing.get("data"))
    owners = {text_of(entry.get("owned_by")) for entry in entries}
    kind = Backend
    # Gateways copy OpenAI's list of models, owners and all, but not its headers.
    if endpoint.route.url.host == "api.openai.com" or (response and "openai-version" in response.headers):
        kind = OpenAi
    elif known.price_list == "openrouter" or any("canonical_slug" in entry for entry in entries):
        kind = OpenRouter
    elif owners == {"llamacpp"}:
        kind = LlamaCpp
    elif owners == {"vllm"}:
        kind = Vllm
    elif listing and not known.price_list and not is_cloud(endpoint.route):
        if isinstance(dig(endpoint.native("/api/v1/models"), "models", 0, "loaded_instances"), list):
            kind = LmStudio
        elif "version" in endpoint.native("/api/version") and "models" in endpoint.native("/api/ps"):
            kind = OllamaV1
    return kind(endpoint, name, level, listing)


def _list_models(endpoint: Endpoint, name: str) -> Response | None:
    try:
        response = endpoint.request("/models")
    except IncompleteReply:
        return None
    # A key may be allowed to chat and not to list. A server that is still loading is asked again.
    if response.status in (429, 503) or (response.status == 401 and "scope" not in str(response.body)):
        raise failure(response, endpoint, name)
    return response


def _find(entries: object, name: str, key: str = "id") -> Json:
    for entry in objects_in(entries):
        if entry.get(key) == name or name in list_of(entry.get("aliases")):
            return entry
    return {}


def _version(program: str, version: object) -> str:
    return f"{program} {one_line(text_of(version), 60)}".strip()
