"""A deployment is what gets measured: a model, its server and its settings, written `NAME,url=...,num_ctx=...`."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from lcbench.common.errors import InputError
from lcbench.common.redaction import hide_credentials_of, hide_secret, without_credentials
from lcbench.models.base import ModelOptions
from lcbench.models.registry import split_name
from lcbench.options import changed, checked, parameters
from lcbench.spec import RunSpec

Named = str | Callable[..., Any]

# How the name of a function that was passed from Python starts.
PASSED_FUNCTION = "python/function.py:"
_AS_FLAGS = ("label", "num_ctx", "thinking")
_SERVER_SETTINGS = {"kv": ("f16", "q8_0", "q4_0"), "flash": ("on", "off")}
TRAITS = ("url", "key_env", "python", *_AS_FLAGS, *_SERVER_SETTINGS)


@dataclass(frozen=True)
class Deployment:
    name: str  # as it was written, less any credentials
    model: str
    spec: RunSpec  # with its traits in place of the flags
    options: ModelOptions

    @classmethod
    def parse(cls, text: Named, flags: RunSpec) -> Self:
        """`flags` hold wherever the text has no trait of its own."""
        if callable(text):
            own = re.sub(r"\W", "", getattr(text, "__name__", type(text).__name__)) or "function"
            name = PASSED_FUNCTION + own
            return cls(name, name, flags, ModelOptions(function=text))
        if not isinstance(text, str):
            raise InputError(f"{text!r} is not a model's name. Give one such as gemma3:4b.")
        model, *parts = text.split(",")
        name = without_credentials(text)
        traits: dict[str, Any] = {}
        for part in parts:
            key, _, value = (word.strip() for word in part.partition("="))
            key = key.replace("-", "_")
            if key not in TRAITS and model.startswith("sim/"):  # a simulated model has traits of its own
                model += f",{part}"
            elif key not in TRAITS or not value or key in traits:
                raise InputError(f"{name}: write each trait once, as NAME=VALUE. The traits are: {', '.join(TRAITS)}.")
            else:
                traits[key] = value
        split_name(model)
        for key, choices in _SERVER_SETTINGS.items():
            if traits.get(key) not in (None, *choices):
                raise InputError(f"{name}: {key} is {traits[key]}. Choose from: {', '.join(choices)}.")
        if traits.get("kv", "f16") != "f16" and traits.setdefault("flash", "on") == "off":
            raise InputError(f"{name}: Ollama quantises its cache only with flash attention. Leave out flash=off.")
        taken = parameters("sweep")
        spec = changed(flags, {key: checked(key, traits.pop(key), taken[key]) for key in _AS_FLAGS if key in traits})
        hide_credentials_of(traits.get("url", ""))
        if variable := traits.get("key_env"):
            if not os.environ.get(variable, "").strip():
                # The name is not repeated, since people paste the key itself here.
                raise InputError(f"{model}: key_env names a variable that is not set. Give its name, and export it.")
            hide_secret(os.environ[variable].strip())
        return cls(name, model, spec, ModelOptions(spec.num_ctx, spec.thinking, spec.pull, **traits))
