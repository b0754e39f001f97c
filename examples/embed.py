"""Ranks sentences by how near they are in meaning to the first. It downloads MiniLM from Hugging Face.

python embed.py "A dog runs in a park" "Stocks fell today" "A puppy plays outside"
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import dunnock

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

sentences = sys.argv[1:]
session = dunnock.Session(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokens = tokenizer.compile().encode_batch(sentences, padding=Padding())  # The model takes any batch and any length.
ids, mask = np.array([x.ids for x in tokens]), np.array([x.attention_mask for x in tokens])

inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
hidden = session.run(inputs)["last_hidden_state"]

vectors = (hidden * mask[..., None]).sum(1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
for similarity, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences[1:], strict=True), reverse=True):
    print(f"{similarity:.2f} {sentence}")
