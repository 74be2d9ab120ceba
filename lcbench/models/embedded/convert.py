"""Download a model from Hugging Face, and write it as a GGUF file at Q8_0, or Q4_0 for the largest.

Ollama can't do it for us: no version imports Granite's safetensors, 0.9.6 garbles SmolLM2's, and the newest refuse
Q8_0. Granite's class name promises experts and state-space layers, but this model has neither. It is a Llama with
four scale factors, which is what GGUF calls the `granite` architecture.
"""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from lcbench.common.terminal import note
from lcbench.models.embedded.cache import from_hub

# By the model type: its architecture in GGUF, and its pre-tokenizer. SmolLM2 gets that of Ollama's own import.
FAMILIES = {"llama": ("llama", "default"), "granitemoehybrid": ("granite", "dbrx"), "smollm3": ("smollm3", "smaug-bpe")}
Q8, Q4 = gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0


def download_as_gguf(repo: str, folder: Path) -> Path:
    # Into `folder`, and not the hub's own cache, so that the weights can be deleted once imported.
    download = partial(from_hub, repo, otherwise="name a model of your own", folder=folder)
    note(f"Downloading {repo} from Hugging Face, and converting it (once).")
    config, tokenizer = (json.loads(download(name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    path = folder / "model.gguf"
    writer = gguf.GGUFWriter(path, FAMILIES[config["model_type"]][0])
    is_large = writer.arch == "smollm3"
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0 if is_large else gguf.LlamaFileType.MOSTLY_Q8_0)
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    if writer.arch != "llama":
        writer.add_chat_template(download("chat_template.jinja").read_text(encoding="utf-8"))
    else:
        writer.add_chat_template(json.loads(download("tokenizer_config.json").read_bytes())["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    files = ["model.safetensors"]
    if is_large:
        files = sorted({*json.loads(download("model.safetensors.index.json").read_bytes())["weight_map"].values()})
    for llama_name, weights in chain.from_iterable(_llama_tensors(download(file), config) for file in files):
        name = f"{names.get_name(llama_name)}.weight"
        kind = Q4 if is_large and name != "token_embd.weight" else Q8
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size", config["intermediate_size"]))
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if writer.arch == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    kinds = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens, merges = sorted(ids, key=ids.get), tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(FAMILIES[config["model_type"]][1])
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)


def _llama_tensors(path: Path, config: dict[str, Any]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Each tensor under the name, and in the order of rows, that a Llama has."""
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for stored, tensor in SafetensorsLocal(path).tensors.items():
        weights = gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16).reshape(tensor.shape)
        name = stored.removesuffix(".weight")
        layer, _, part = name.partition(".shared_mlp.")
        if part == "input_linear":
            yield from zip((f"{layer}.mlp.gate_proj", f"{layer}.mlp.up_proj"), np.split(weights, 2), strict=True)
        elif part == "output_linear":
            yield f"{layer}.mlp.down_proj", weights
        elif count := heads.get(name.rpartition(".")[2]):
            # Transformers rotates each head's two halves together, and llama.cpp rotates neighbouring rows.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            yield name, halves.swapaxes(1, 2).reshape(weights.shape)
        else:
            yield name, weights
