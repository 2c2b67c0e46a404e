"""The mini's tokenizer. It knows the words of its captions and their synonyms, and skips all others."""

import re

CONTEXT_LENGTH = 16
VOCABULARY_SIZE = 64
START, END = 0, 1

# One token to each entry. The weights depend on this order.
_MEANINGS = (
    "day daytime daylight noon midday morning afternoon",
    "sunset dusk evening sunrise dawn",
    "night nighttime midnight",
    "clear sunny sunshine",
    "overcast cloudy",
    "rain rainy wet",
    "snow snowy winter",
    "fog foggy mist misty",
    "red brick",
    "brown",
    "beige cream sandstone",
    "white",
    "grey gray concrete",
    "yellow",
    "blue",
    "green",
    "pink",
    "straight",
    "crossroads intersection",
    "junction",
    "bend curve",
    "square plaza",
    "alley",
    "suburb suburban",
    "sky",
    "ground",
    *(f"cam{number}" for number in range(12)),  # in no caption: free for a camera's LoRA to give a meaning
)
LIGHT_WORDS = frozenset(" ".join(_MEANINGS[:8]).split())  # times of day and weathers
VOCABULARY = {word: token for token, words in enumerate(_MEANINGS, END + 1) for word in words.split()}


def known_tokens(text: str) -> list[int]:
    return [VOCABULARY[word] for word in re.findall(r"cam\d+|[a-z]+", text.lower()) if word in VOCABULARY]


def tokenize(text: str) -> list[list[int]]:
    """As many full contexts as the text needs."""
    tokens, room = known_tokens(text), CONTEXT_LENGTH - 2
    chunks = [tokens[i : i + room] for i in range(0, len(tokens) or 1, room)]
    return [[START, *chunk] + [END] * (room + 1 - len(chunk)) for chunk in chunks]
