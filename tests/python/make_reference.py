"""Writes `models_reference.json`. It needs transformers, sentence-transformers and timm."""

import json
import tempfile
from pathlib import Path

import inputs
import timm
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def greedy(source, tokens: list[int], count: int) -> list[int]:
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    ids = torch.tensor([tokens])
    output = model.generate(ids, attention_mask=ids * 0 + 1, do_sample=False, max_new_tokens=count)
    return output[0, len(tokens) :].tolist()


def logits(model, image: torch.Tensor) -> list[float]:
    return [round(value, 4) for value in model(image[None])[0].tolist()]


def vectors(source) -> list[list[float]]:
    """Every sixteenth value is enough to tell."""
    found = SentenceTransformer(str(source)).encode(inputs.SENTENCES)[:, ::16]
    return found.astype(float).round(5).tolist()


minilm = snapshot_download(inputs.MINILM, allow_patterns=["*.json", "*.txt", "model.safetensors"])
message = [{"role": "user", "content": inputs.QUESTION}]
tokenizer = AutoTokenizer.from_pretrained(CHAT_MODEL)
chat = tokenizer.apply_chat_template(message, add_generation_prompt=True, return_dict=True)
resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(resnet))
with tempfile.TemporaryDirectory() as folder:
    prompt = [int(word[1:]) for word in inputs.TINY_PROMPT.split()]
    reference = {
        "tiny": greedy(inputs.tiny_llama(Path(folder)), prompt, 30),
        "llama3": greedy(
            inputs.tiny_llama(Path(folder), rope_scaling=inputs.LLAMA3_ROPE), prompt, 30
        ),
        "roberta": vectors(inputs.ROBERTA),
        "bert": {
            name: vectors(inputs.changed_model(minilm, Path(folder, name), changes))
            for name, changes in inputs.BERT_VARIANTS.items()
        },
        "chat": greedy(CHAT_MODEL, chat["input_ids"], 12),
        "prepared": logits(resnet, torch.from_numpy(inputs.prepared_image())),
        "picture": logits(resnet, prepare(inputs.picture())),
    }
Path(__file__).with_name("models_reference.json").write_text(json.dumps(reference) + "\n")
