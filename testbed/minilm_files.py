"""Download all-MiniLM-L6-v2 as ONNX, and write it as a float32 GGUF too. No torch needed.

usage: minilm_files.py DIR      (pip install huggingface_hub gguf safetensors)
"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

folder = Path(sys.argv[1])
for name in ("onnx/model.onnx", "tokenizer.json"):
    hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=folder)
for name in ("model.safetensors", "config.json"):
    hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name, local_dir=folder)

config = json.loads((folder / "config.json").read_text())
writer = gguf.GGUFWriter(folder / "minilm.gguf", "bert")
writer.add_name("all-MiniLM-L6-v2")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(config["num_attention_heads"])
writer.add_layer_norm_eps(config["layer_norm_eps"])
writer.add_causal_attention(False)
writer.add_pooling_type(gguf.PoolingType.MEAN)

# llama.cpp marks the start of a word, where WordPiece marks a continuation.
vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token for token in tokens if token.startswith("[") and token.endswith("]")}
writer.add_tokenizer_model("bert")
writer.add_token_list([t if t in special else t[2:] if t.startswith("##") else f"\u2581{t}" for t in tokens])
writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
writer.add_token_type_count(config["type_vocab_size"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
for name, tensor in load_file(folder / "model.safetensors").items():
    if not name.startswith(("pooler.", "embeddings.position_ids")):
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), tensor)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
