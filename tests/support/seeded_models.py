"""Models of real architectures with seeded weights, saved as users would have them."""

import json
import string

import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


def save_vision(folder, seed=0):
    torch.manual_seed(seed)
    hf.Dinov2Model(hf.Dinov2Config(**SMALL, image_size=56, patch_size=14)).save_pretrained(folder)
    crop = {"height": 56, "width": 56}
    hf.BitImageProcessor(size={"shortest_edge": 64}, crop_size=crop).save_pretrained(folder)
    return folder


def save_whisper(folder, seed=0, mel_bins=80):
    torch.manual_seed(seed)
    config = hf.WhisperConfig(
        num_mel_bins=mel_bins,
        d_model=32,
        encoder_layers=2,
        encoder_attention_heads=2,
        encoder_ffn_dim=128,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=128,
        init_std=0.2,
    )
    hf.WhisperForConditionalGeneration(config).save_pretrained(folder)
    return folder


def save_wav2vec2(folder, model_type="wav2vec2", *, normalise=True, head=hf.AutoModel, **settings):
    """A model of the wav2vec2 family, with the published models' convolutions but fewer channels."""
    torch.manual_seed(0)
    sizes = SMALL | {"num_hidden_layers": 3, "conv_dim": [16] * 7, "initializer_range": 0.2}
    model = head.from_config(hf.AutoConfig.for_model(model_type, **sizes | settings))
    # A norm that is left as it starts would change nothing after another norm.
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm) and module.elementwise_affine:
            torch.nn.init.normal_(module.weight, mean=1, std=0.2)
    model.save_pretrained(folder)
    hf.Wav2Vec2FeatureExtractor(do_normalize=normalise).save_pretrained(folder)
    return folder


def save_text(folder, seed=0):
    torch.manual_seed(seed)
    letters = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    config = hf.BertConfig(**SMALL, vocab_size=len(words), max_position_embeddings=64)
    hf.BertModel(config).save_pretrained(folder)
    hf.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(folder)
    return folder


def save_small_models(folder):
    """Saves one model for each of frames, audio and text, in a folder of that name."""
    save_vision(folder / "frames")
    save_whisper(folder / "audio")
    save_text(folder / "text")
    return folder


def save_open_clip(folder, architecture, seed=0, **overrides):
    """A folder in the hub's layout. Returns the model."""
    import open_clip

    torch.manual_seed(seed)
    model = open_clip.create_model(architecture, **overrides).eval()
    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    config = {"model_cfg": open_clip.get_model_config(architecture) | overrides, "preprocess_cfg": {}}
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    return model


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
