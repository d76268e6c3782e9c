"""Models of real architectures with seeded weights, saved as users would have them."""

import json
import string

import torch
import transformers as hf
from safetensors.torch import save_file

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


def save_text(folder, seed=0):
    torch.manual_seed(seed)
    letters = string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    config = hf.BertConfig(**SMALL, vocab_size=len(words), max_position_embeddings=64)
    hf.BertModel(config).save_pretrained(folder)
    hf.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(folder)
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
