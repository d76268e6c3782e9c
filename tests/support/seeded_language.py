"""A tiny causal language model with seeded weights, saved with a tokenizer and a chat template."""

import json

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

WORDS = (
    "How does the last speaker feel? Choose from: The speaker feels Speaker user assistant Cues Emotion "
    "List all that, with commas between. Explain how. Give cues in picture, sound and words, then what "
    "follows them emotion joy anger calm proud sun storm voice bright harsh line negative positive"
)
TEMPLATE = (
    "{% for message in messages %}<|open|>{{ message.role }}\n{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|open|>assistant\n{% endif %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}


def small_tokenizer():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|end|>", "<|open|>"], initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator([WORDS], trainer)
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|end|>", chat_template=TEMPLATE)
    tokenizer.add_tokens(["<think>"])
    return tokenizer


def llama_tokenizer(user=None, assistant=None, invitation=""):
    """SentencePiece, as Llama 2 has it. In the turns of its chat template, {} is the message."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Digits(True)])
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(special_tokens=special, show_progress=False)
    core.train_from_iterator([f"{WORDS} 0 Answer"], trainer)
    learnt = json.loads(core.to_str())["model"]
    tokenizer = hf.LlamaTokenizer(vocab=learnt["vocab"], merges=list(map(tuple, learnt["merges"])))
    if user:
        turns = {"user": user, "assistant": assistant}
        tokenizer.chat_template = (
            f"{{% set turns = {turns} %}}"
            "{% for own in messages %}{{ turns[own.role].replace('{}', own.content) }}{% endfor %}"
            f"{{{{ {invitation!r} if add_generation_prompt }}}}"
        )
    return tokenizer


def save_language(folder, seed=0):
    torch.manual_seed(seed)
    (tokenizer := small_tokenizer()).save_pretrained(folder)
    config = hf.LlamaConfig(
        **SIZES, vocab_size=len(tokenizer), max_position_embeddings=256, bos_token_id=None, eos_token_id=0
    )
    model = hf.LlamaForCausalLM(config)
    # These stay frozen. At their usual size, no adapter could soon make an answer certain.
    torch.nn.init.normal_(model.lm_head.weight, std=0.4)
    torch.nn.init.normal_(model.model.layers[0].self_attn.v_proj.weight, std=0.2)
    model.save_pretrained(folder)
    return folder
