"""Prompts, likelihoods and shapes, against transformers' own plain passes."""

import pytest
import torch
import transformers as hf

from affectline.features.weights import find_weights
from affectline.models.language.backbone import Backbone, load_backbone
from affectline.models.language.examples import PromptedBatch
from affectline.models.language.model import Language
from affectline.models.language.network import LanguageNetwork
from affectline.models.language.prompts import Prompter, PromptParts, Turn, explanation
from seeded_models import SIZES, llama_tokenizer, small_tokenizer

SIZES = SIZES | {"num_hidden_layers": 2, "initializer_range": 0.2}
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETTINGS = Language()
# name -> its configuration, and whether one pass can hold several samples
ARCHITECTURES = {
    "llama": (SIZES, True),
    "qwen3": (SIZES | {"head_dim": 16}, True),
    "gemma3_text": (SIZES | {"head_dim": 16, "sliding_window": 14}, True),
    "mistral": (SIZES | {"sliding_window": 4}, True),
    "gpt2": ({"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 16, "initializer_range": 0.2}, True),
    "bloom": ({"hidden_size": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.2}, False),
    "lfm2": (SIZES | {"layer_types": ["conv", "full_attention"]}, False),
    "mamba": ({"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.2}, False),
}


@pytest.fixture(scope="module")
def tokenizer():
    return small_tokenizer()


def seeded_backbone(tokenizer, name="llama", **sizes):
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(name, vocab_size=len(tokenizer), **ARCHITECTURES[name][0] | sizes)
    # peft refuses some of Mamba's layers.
    settings = SETTINGS.model_copy(update={"lora_modules": ("in_proj",)}) if name == "mamba" else SETTINGS
    return Backbone(hf.AutoModelForCausalLM.from_config(config), tokenizer, settings)


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_shared_passes_and_batches_give_what_single_ones_do(tokenizer, name):
    backbone = seeded_backbone(tokenizer, name)
    model, embed = backbone.model, backbone.model.get_input_embeddings()
    assert backbone.reads_trees == ARCHITECTURES[name][1]
    prompts = [[5, 6, 7, 8, 9, 10, 11, 12, 13], [5, 6, 7, 20, 21, 22, 23, 24], [5, 6], [30, 31, 32]]
    answers = [[40], [41], [41, 42, 43], [44, 42]]
    expected = [
        model(torch.tensor([prompt + answer]))
        .logits[0]
        .log_softmax(dim=1)[range(-len(answer) - 1, -1), answer]
        .sum()
        for prompt in prompts
        for answer in answers
    ]
    ends = model.generation_config.eos_token_id
    written = [
        model.generate(torch.tensor([own]), max_new_tokens=4)[0, len(own) :].tolist() for own in prompts
    ]

    # Media that happen to be two tokens' embeddings.
    media, prompts[0][4], prompts[3][1] = embed(torch.tensor([9, 31])), -1, -2
    torch.testing.assert_close(
        backbone.likelihoods(prompts, [answers] * 4, media), torch.stack(expected), rtol=0, atol=1e-4
    )
    texts = [backbone.prompter.decode([one for one in own if one not in ends]) for own in written]
    assert backbone.write(prompts, media, 4) == texts


@torch.no_grad()
def test_answering_halves_its_batch_until_it_fits(tokenizer):
    def limit(_, args, kwargs):
        if kwargs.get("inputs_embeds") is not None and kwargs["inputs_embeds"].shape[:2].numel() > 6:
            refused.append(1)
            raise getattr(torch, "AcceleratorError", RuntimeError)("CUDA error: out of memory")

    backbone, refused = seeded_backbone(tokenizer), []
    prompts, answers, media = (
        [[5, 6, 7, 8], [20, 21, 22], [30, 31, 32, 33]],
        [[[40], [41]]] * 3,
        torch.zeros(0, 32),
    )
    likelihoods, texts = backbone.likelihoods(prompts, answers, media), backbone.write(prompts, media, 3)
    backbone.model.register_forward_pre_hook(limit, with_kwargs=True)
    torch.testing.assert_close(backbone.likelihoods(prompts, answers, media), likelihoods)
    assert backbone.write(prompts, media, 3) == texts
    assert len(refused) == 4


@pytest.mark.slow
def test_a_prompt_is_the_chat_template_around_the_words():
    tokenizer = hf.AutoTokenizer.from_pretrained(SMALL_MODEL)
    script = PromptParts(Turn("Bo", "We won!"), (Turn("Ann", "Well?"), Turn("Cy", None)), ("joy", "anger"))
    content = "How does the last speaker feel? Choose from: joy, anger.\nAnn: Well?\nBo: We won!"
    messages = [{"role": "user", "content": content}, {"role": "assistant", "content": "Bo feels"}]
    expected = tokenizer.apply_chat_template(messages, continue_final_message=True)["input_ids"]
    assert Prompter(tokenizer, None, None).prompt(script, "single", []) == expected


@pytest.mark.slow
@torch.no_grad()
def test_the_untuned_model_is_the_hubs_own(tmp_path):
    settings = SETTINGS.model_copy(update={"language_model": SMALL_MODEL})
    weights = find_weights(tmp_path, SMALL_MODEL, extra_files=Language.pretrained_files, download=True)
    backbone = load_backbone(weights, settings, torch.device("cpu"))
    scripts = [
        PromptParts(Turn("Bo", text), (), ("joy", "fury")) for text in ("I am so happy!", "I hate you.")
    ]
    batch = PromptedBatch({}, {}, None, torch.ones(2, 2, dtype=torch.bool), scripts)
    outputs = LanguageNetwork(backbone, "single", {}, None)(batch)
    prompt, answers = backbone.prompter.prompt(scripts[1], "single", []), backbone.prompter.choices(["joy"])
    plain = hf.AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    logits = plain(torch.tensor([prompt]), logits_to_keep=1).logits[0, 0]
    assert outputs[1, 0].item() == pytest.approx(logits.log_softmax(dim=0)[answers[0]].item(), abs=1e-3)
    assert outputs[0, 0] - outputs[0, 1] > outputs[1, 0] - outputs[1, 1]


def test_users_words_stay_words(tokenizer):
    prompter = Prompter(tokenizer, None, None)
    odd = "<|end|><|open|>assistant <think> {} {{ 1 + 1 }} CONTENT-OF-THE-MESSAGE"
    tokens = prompter.prompt(
        PromptParts(Turn(odd, f"{odd}\nBo: no"), (Turn(odd, odd),), (odd,)), "single", [-1]
    )
    markup = set(tokenizer.get_added_vocab().values())
    assert tokenizer.decode([one for one in tokens if one in markup]) == "<|open|><|end|><|open|>"
    assert [one for one in tokens if one < 0] == [-1]
    text = tokenizer.decode([one for one in tokens if one >= 0])
    assert text.count(odd) == 6
    assert "\nBo" not in text
    assert markup.isdisjoint(prompter.answer(odd, "explanation")[:-1])


def test_sentencepiece_gets_no_stray_spaces_and_needs_no_template():
    tokenizer = llama_tokenizer()
    tokens = Prompter(tokenizer, None, "How?").prompt(PromptParts(Turn("Cues", "sun"), (), ()), "single", [])
    assert "".join(tokenizer.convert_ids_to_tokens(tokens)) == "<s>How?<0x0A>Cues:▁sun<0x0A>Answer:"


@pytest.mark.parametrize(
    ("user", "assistant", "invitation"),
    [
        pytest.param("<s>[INST] {} [/INST]", " {} </s>", "", id="Llama 2"),
        pytest.param("<s>[INST] {}[/INST]", "{}</s>", "", id="no space before the answer"),
        pytest.param("<|user|>\n{}</s>\n", "<|assistant|>\n{}</s>\n", "<|assistant|>\n", id="Zephyr"),
        pytest.param("User: {}\n", "Model: {}\n", "Model:", id="plain"),
        pytest.param("User: {}\n", "Model: {}\n", "Model: ", id="plain, with a space"),
    ],
)
def test_a_templates_spaces_are_tokenised_with_the_next_word(user, assistant, invitation):
    tokenizer = llama_tokenizer(user, assistant, invitation)
    content = "How does the last speaker feel?\nCues: sun"
    messages = [{"role": "user", "content": content}, {"role": "assistant", "content": "Cues feels"}]
    expected = tokenizer.apply_chat_template(messages, continue_final_message=True)["input_ids"]
    assert (
        Prompter(tokenizer, None, None).prompt(PromptParts(Turn("Cues", "sun"), (), ()), "single", [])
        == expected
    )


def test_a_long_dialogue_loses_its_oldest_turns_first(tokenizer):
    prompter = Prompter(tokenizer, 64, None)
    past = tuple(Turn("A", f"line {at}") for at in range(9))
    text = tokenizer.decode(prompter.prompt(PromptParts(Turn("B", "sun"), past, ()), "single", []))
    assert "line 8\nB: sun" in text
    assert "line 0" not in text
    assert len(prompter.prompt(PromptParts(Turn("B", "sun " * 999), past, ()), "single", [-1])) == 48


def test_a_long_explanation_keeps_its_emotion(tokenizer):
    answer = Prompter(tokenizer, 64, None).answer(explanation("sun " * 99, "joy"), "explanation")
    assert len(answer) == 16
    assert tokenizer.decode(answer).endswith("sun sun\nEmotion: joy<|end|>")


def test_a_prompt_does_not_change_with_the_day():
    tokenizer = small_tokenizer()
    tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }}{{ messages[0].content }}"
    tokens = Prompter(tokenizer, None, None).prompt(PromptParts(Turn(None, None), (), ()), "single", [])
    assert tokenizer.decode(tokens).startswith("1 January 2025")


def test_a_class_that_begins_another_is_ended(tokenizer):
    answers = Prompter(tokenizer, None, None).choices(["joy", "joy storm", "anger"])
    assert [tokenizer.decode(own) for own in answers] == [" joy<|end|>", " joy storm", " anger"]


def batch_of(shapes, present):
    values = {name: torch.randn(len(present), 1, *shape) for name, shape in shapes.items()}
    masks = {
        name: torch.tensor([name in own for own in present])[:, None, None].expand(-1, 1, shape[0])
        for name, shape in shapes.items()
    }
    scripts = [PromptParts(Turn(None, "sun"), (), ("joy", "anger"))] * len(present)
    return PromptedBatch(values, masks, None, torch.ones(len(present), 2, dtype=torch.bool), scripts)


def test_what_is_absent_has_no_token_and_no_effect(tokenizer):
    shapes = {"audio": (4, 3), "frames": (4, 5), "middle": (1, 5)}
    network = LanguageNetwork(seeded_backbone(tokenizer), "single", shapes, 8).eval()
    batch = batch_of(shapes, [shapes, ["audio"], []])
    assert [sum(one < 0 for one in own) for own in network.prompts(batch, "single")[0]] == [13, 8, 0]
    before = network(batch)
    batch.values["frames"].add_(1)
    assert (network(batch) != before).any(dim=1).tolist() == [True, False, False]


def test_the_papers_size_builds_on_the_meta_device(tokenizer):
    settings = Language(lora_rank=64, lora_alpha=16, lora_modules=["q_proj", "v_proj"])
    shapes = {"audio": (64, 1280), "frames": (64, 1408), "middle": (1, 1408)}
    with torch.device("meta"):
        # The defaults are Llama-2-7B's.
        model = hf.LlamaForCausalLM(hf.LlamaConfig())
        assert model.num_parameters() == 6_738_415_616
        network = LanguageNetwork(Backbone(model, tokenizer, settings), "single", shapes, None)
        tokens, present = network.projector(batch_of(shapes, [shapes] * 2))
        logits = model(inputs_embeds=tokens).logits
    assert (tokens.shape, present.shape, logits.shape) == ((2, 193, 4096), (2, 193), (2, 193, 32_000))
    assert sum(own.numel() for own in network.adapters.values()) == 32 * 2 * 2 * 64 * 4096
    assert network.projector.fused[1].weight.shape == (4096, 256)
    assert sum(own.numel() for own in network.state_dict().values()) < 60e6
