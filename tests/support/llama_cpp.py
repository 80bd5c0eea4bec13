"""A Llama with a byte-level tokenizer as a GGUF file, and llama.cpp's own server on loopback."""

import json
import shutil
from pathlib import Path

import gguf

from tests.support.servers import serving

# install_system.sh puts it there.
_OWN = Path(__file__).parents[2] / ".venv-llama" / "bin"
SERVER = shutil.which("llama-server") or shutil.which("llama-server", path=_OWN)


def write_gguf(model, tokenizer, path):
    config, file = model.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    for add in (file.add_key_length, file.add_value_length, file.add_rope_dimension_count):
        add(config.head_dim)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])

    ids, kinds = range(config.vocab_size), gguf.TokenType
    special = tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    file.add_token_list(tokenizer.convert_ids_to_tokens(ids))
    file.add_token_types([kinds.CONTROL if one in special else kinds.NORMAL for one in ids])
    file.add_token_merges([" ".join(pair) for pair in merges])
    file.add_bos_token_id(tokenizer.bos_token_id)
    file.add_eos_token_id(tokenizer.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.state_dict().items():
        if "q_proj" in name or "k_proj" in name:  # it rotates neighbours, and transformers halves
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        file.add_tensor(names.get_name(name, (".weight",)), weight.float().numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def server(model, tokenizer, folder):
    """In float32 throughout, so that its results can be compared."""
    write_gguf(model, tokenizer, path := folder / "model.gguf")
    options = "--host 127.0.0.1 --offline -t 1 -c 512 -ctk f32 -ctv f32 -fa off"
    return serving(folder / "log", [SERVER, "-m", path, *options.split()])
