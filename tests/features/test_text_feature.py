from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
import transformers as hf

from affectline.errors import BadInputError, ProjectError
from affectline.features.contract import Source
from affectline.features.text import TextExtractor
from affectline.samples import Sample
from direct_encoding import load, of_text, relative_error, tokens_of
from seeded_models import save_open_clip

pytestmark = pytest.mark.slow

LINE = "Oh, you have got to be kidding me!"


@pytest.mark.parametrize("layer", [None, 0, 4, 6, -2])
def test_layers_are_transformers_hidden_states(layer):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    inputs = hf.AutoTokenizer.from_pretrained(name)(LINE, return_tensors="pt")
    with torch.no_grad():
        states = hf.AutoModel.from_pretrained(name)(**inputs, output_hidden_states=True).hidden_states
    theirs = states[-1 if layer is None else layer][0].mean(0)
    assert relative_error(of_text(load("text", name, layer=layer), LINE), theirs) < 1e-5


def test_layer_out_of_range(small_models):
    with pytest.raises(ProjectError, match="layers 0 to 2, but `layer` is 8"):
        load("text", small_models / "text", layer=8)


def test_long_text_is_encoded_window_by_window(small_models):
    encoder = load("text", small_models / "text")
    # Each letter is a token, and a window holds 62 between its two marks.
    first, rest = "a " * 62, "b " * 10
    expected = (64 * of_text(encoder, first) + 12 * of_text(encoder, rest)) / 76
    assert relative_error(of_text(encoder, first + rest), expected) < 1e-5


def test_windows_fit_robertas_offset_positions(small_models, tmp_path):
    hf.AutoTokenizer.from_pretrained(small_models / "text").save_pretrained(tmp_path)
    config = hf.RobertaConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, max_position_embeddings=34
    )
    hf.RobertaModel(config).save_pretrained(tmp_path)
    encoder = load("text", tmp_path)
    assert [len(window) for window in tokens_of(encoder, "a " * 40)] == [32, 12]
    assert np.isfinite(of_text(encoder, "a " * 40)).all()


def test_text_over_the_limit(small_models):
    with pytest.raises(BadInputError, match="limit of 1,000,000"):
        tokens_of(load("text", small_models / "text"), "a" * 1_000_001)


def test_clips_text_tower(tmp_path):
    vision = {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16}
    model = save_open_clip(tmp_path, "ViT-B-32", vision_cfg=vision)
    with torch.no_grad():
        theirs = model.encode_text(open_clip.get_tokenizer("ViT-B-32")([LINE]))[0]
    assert relative_error(of_text(load("text", tmp_path), LINE), theirs) < 1e-5


def test_context_is_read_and_left_out_of_the_mean():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    ids = tokenizer("Ann: Guess what. Bo:", LINE, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        states = hf.AutoModel.from_pretrained(name)(ids).last_hidden_state[0]
    theirs = states[-len(tokenizer.tokenize(LINE)) - 1 :].mean(0)
    samples = [
        Sample("too early", text="Hello.", speaker="Bo", dialogue="one"),
        Sample("context", text="Guess what.", speaker="Ann", dialogue="one"),
        Sample("elsewhere", text="No.", speaker="Cy", dialogue="two"),
        Sample("line", text=LINE, speaker="Bo", dialogue="one"),
        Sample("later", text="What?", speaker="Ann", dialogue="one"),
    ]
    source = TextExtractor(model=name, precision="fp32", context=1).sources(samples)[3]
    encoder = load("text", name, context=1)
    (ours,) = encoder.encode([encoder.decode(source)])
    assert relative_error(ours["embedding"], theirs) < 1e-5


def test_the_oldest_context_gives_way_to_the_line(small_models):
    encoder = load("text", small_models / "text", context=2)

    def embed(before):
        return encoder.encode([encoder.decode(Source(None, {"text": "c c", "before": before}))])[0][
            "embedding"
        ]

    assert np.array_equal(embed(["a " * 60, "b"]), embed(["b"]))
    assert np.array_equal(embed(["a " * 60]), of_text(encoder, "c c"))
    assert not np.array_equal(embed(["b"]), embed([]))


PROMPT = '{speaker}: "{text}" {speaker} feels {mask}.'


def prompted(model, *samples, **settings):
    extractor = TextExtractor(model=str(model), precision="fp32", prompt=PROMPT, **settings)
    encoder = extractor.load(extractor.find_weights(Path(), download=True), "cpu")
    return encoder.encode([encoder.decode(extractor.sources(samples)[-1])])[0]["embedding"]


@pytest.mark.parametrize("context", [0, 1])
def test_a_prompt_gives_the_lines_mean_and_the_blanks_state(context):
    name, line = "sentence-transformers/all-MiniLM-L6-v2", "Say [MASK] or {speaker}!"
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    opening = "Ann: Hi. " * context + 'Bo: "'
    ids = tokenizer(f'{opening}{line}" Bo feels [MASK].', return_tensors="pt")["input_ids"]
    with torch.no_grad():
        states = hf.AutoModel.from_pretrained(name)(ids).last_hidden_state[0]
    own = states[1 + len(tokenizer.tokenize(opening)) :][: len(tokenizer.tokenize(line))]
    turns = [
        Sample(who, text=text, speaker=who, dialogue="one") for who, text in [("Ann", "Hi."), ("Bo", line)]
    ]
    assert (
        relative_error(prompted(name, *turns, context=context), torch.cat([own.mean(0), states[-3]])) < 1e-5
    )


def test_a_long_line_is_prompted_piece_by_piece(small_models):
    first, second = "a " * 30, "b " * 30
    pieces = [prompted(small_models / "text", Sample("id", text=text)) for text in (first, second)]
    whole = prompted(small_models / "text", Sample("id", text=first + second))
    assert relative_error(whole, np.mean(pieces, axis=0)) < 1e-5


@pytest.mark.parametrize("prompt", ["{text}", "{mask} {text}", "{text} {name} {mask}", "{text}{mask}{mask}"])
def test_prompts_without_their_slots(prompt):
    with pytest.raises(ValueError, match="once each"):
        TextExtractor(model="any", precision="fp32", prompt=prompt)
