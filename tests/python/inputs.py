"""What the models are tested on. `make_reference.py` runs transformers and timm on the same."""

import json
import os
import shutil

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

QUESTION = "Why is the sky blue?"
TINY_PROMPT = "w5 w9 w2 w40 w17"
TINY = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 48,
    "vocab_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 40,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
    "eos_token_id": None,
}


def tiny_llama(folder, **changes):
    """With random weights, in two shards."""
    shapes = {"model.embed_tokens": (64, 32), "model.norm": (32,), "lm_head": (64, 32)}
    layer = {"input_layernorm": (32,), "post_attention_layernorm": (32,)}
    layer |= {f"self_attn.{name}_proj": (32, 32) for name in "qo"}
    layer |= {f"self_attn.{name}_proj": (16, 32) for name in "kv"}
    layer |= {"mlp.gate_proj": (48, 32), "mlp.up_proj": (48, 32), "mlp.down_proj": (32, 48)}
    shapes |= {f"model.layers.{n}.{name}": shape for n in (0, 1) for name, shape in layer.items()}
    rng, shards, places = np.random.RandomState(0), {}, {}
    for number, (name, shape) in enumerate(shapes.items()):
        places[f"{name}.weight"] = shard = f"model-{number % 2}.safetensors"
        values = rng.normal(len(shape) == 1, 0.3, shape).astype(np.float32)
        shards.setdefault(shard, {})[f"{name}.weight"] = values
    words = {f"w{number}": number for number in range(64)}
    files = {
        "config.json": TINY | changes,
        "model.safetensors.index.json": {"metadata": {}, "weight_map": places},
        "tokenizer.json": {
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"},
        },
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    for shard, tensors in shards.items():
        save_file(tensors, folder / shard, {"format": "pt"})
    return folder


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
SENTENCES = ["The cat sleeps on the mat.", "A Kitten naps <pad> in the SUN, far from the dog."]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA = "sentence-transformers/all-distilroberta-v1"
ONLY_CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
BERT_VARIANTS = {
    "cls": {"1_Pooling/config.json": ONLY_CLS},
    "joined": {
        "1_Pooling/config.json": {
            "pooling_mode_max_tokens": True,
            "pooling_mode_mean_sqrt_len_tokens": True,
        }
    },
    "short": {"sentence_bert_config.json": {"max_seq_length": 6}},
    "relu": {"config.json": {"hidden_act": "relu"}},
    "prompt": {
        "config_sentence_transformers.json": {
            "prompts": {"query": "query: "},
            "default_prompt_name": "query",
        }
    },
    "unnormalised": {"modules.json": lambda modules: modules[:2]},
}


def changed_model(snapshot, folder, changes):
    """Links to a model's files, but for some JSON files, each with new settings or a function."""
    shutil.copytree(snapshot, folder, copy_function=os.symlink)
    for name, change in changes.items():
        old = json.loads((folder / name).read_text())
        (folder / name).unlink()
        (folder / name).write_text(json.dumps(change(old) if callable(change) else old | change))
    return folder


def prepared_image():
    return np.sin(np.arange(3 * 224 * 224) / 7).astype(np.float32).reshape(3, 224, 224)


def picture():
    """Coloured rings."""
    y, x = np.mgrid[:300, :410]
    rings = np.sin(np.hypot(y - 140, x - 190)[..., None] / [5, 9, 14])
    return Image.fromarray((128 + 120 * rings).astype(np.uint8))
