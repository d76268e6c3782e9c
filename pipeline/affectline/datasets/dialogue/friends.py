"""What MELD and EmoryNLP have in common, as both are taken from Friends."""

# Chosen on both dev splits, for weighted F1.
USUAL_TASK = {"model": "dialogue", "past_turns": 4, "balance": 0.4}


def episode_name(season: int, episode: int) -> str:
    """Returns one spelling for both corpora, by which the lines that they share are found."""
    return f"s{season:02}e{episode:02}"
