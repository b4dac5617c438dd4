"""Turn published safetensors weights into what the CPU runtimes load, without PyTorch."""

import json
import shutil
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from ctranslate2.specs import WhisperSpec
from numpy.typing import NDArray
from tokenizers import Tokenizer

from talkover.engines.local.store import Fetch

GGUF_FILE = "model.gguf"


class _Weights:
    """The tensors of a safetensors file, widened to float32 one at a time."""

    def __init__(self, path: Path) -> None:
        self.raw = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        tensor = self.raw[name]
        if tensor["dtype"] == "BF16":  # the top half of a float32, which NumPy has no type for
            values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]])
        return values.astype(np.float32).reshape(tensor["shape"])


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _config(fetch: Fetch, model_type: str) -> Any:
    config = _json(fetch("config.json"))
    if config.get("model_type") != model_type:
        raise ValueError(f"its type is {config.get('model_type')!r}")
    return config


def _vocabulary(path: Path, size: int) -> list[str]:
    tokenizer = Tokenizer.from_file(str(path))
    tokens = map(tokenizer.id_to_token, range(size))  # one is empty, and marks Whisper as multilingual
    return [f"<|unused{index}|>" if token is None else token for index, token in enumerate(tokens)]


def convert_whisper(fetch: Fetch, folder: Path) -> None:
    """Write an int8 CTranslate2 model, with its tokenizer."""
    config, generation = _config(fetch, "whisper"), _json(fetch("generation_config.json"))
    weights = _Weights(fetch("model.safetensors"))

    def linear(spec: Any, *names: str) -> None:
        """Several layers become one, stacked. Keys have no bias."""
        matrices = [weights[f"{name}.weight"] for name in names]
        spec.weight = np.concatenate(matrices)
        spec.bias = np.concatenate(
            [
                np.zeros(len(matrix), np.float32) if name.endswith("k_proj") else weights[f"{name}.bias"]
                for name, matrix in zip(names, matrices, strict=True)
            ]
        )

    def norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(spec: Any, name: str, *stacks: str) -> None:
        for layer, stack in zip(spec.linear, (*stacks, "out"), strict=True):
            linear(layer, *(f"{name}.{part}_proj" for part in stack.split()))
        norm(spec.layer_norm, f"{name}_layer_norm")

    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    for half, prefix in ((spec.encoder, "model.encoder"), (spec.decoder, "model.decoder")):
        half.position_encodings.encodings = weights[f"{prefix}.embed_positions.weight"]
        norm(half.layer_norm, f"{prefix}.layer_norm")
        for index, layer in enumerate(half.layer):
            name = f"{prefix}.layers.{index}"
            attention(layer.self_attention, f"{name}.self_attn", "q k v")
            if half is spec.decoder:
                attention(layer.attention, f"{name}.encoder_attn", "q", "k v")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    for tied in (spec.decoder.embeddings, spec.decoder.projection):
        tied.weight = weights["model.decoder.embed_tokens.weight"]
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.register_vocabulary(_vocabulary(fetch("tokenizer.json"), config["vocab_size"]))
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(folder))
    shutil.copyfile(fetch("tokenizer.json"), folder / "tokenizer.json")


def convert_smollm(fetch: Fetch, folder: Path) -> None:
    """Write a Q8_0 GGUF file."""
    config = _config(fetch, "llama")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(folder / GGUF_FILE, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, fetch, config)

    weights = _Weights(fetch("model.safetensors"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name in sorted(weights.raw):
        tensor = weights[name]
        del weights.raw[name]
        if count := heads.get(name.split(".")[-2]):
            # Rotary pairs are a head's two halves in the published weights, and neighbours in llama.cpp.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: Any, fetch: Fetch, config: Any) -> None:
    tokenizer = _json(fetch("tokenizer.json"))
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", ())
    if [step["type"] for step in steps] != ["Digits", "ByteLevel"]:
        raise ValueError("its tokenizer is not SmolLM2's")
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    size = config["vocab_size"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(_vocabulary(fetch("tokenizer.json"), size))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(size)]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_json(fetch("tokenizer_config.json"))["chat_template"])
