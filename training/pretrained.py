"""Models that label or judge pictures, loaded through transformers by name or folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from streetdiff_core.diffusers_backend.models import device
from streetdiff_core.errors import InputError
from streetdiff_core.pictures import to_image
from streetdiff_core.render.classes import ADE20K

ONEFORMER = "shi-labs/oneformer_ade20k_swin_large"
CAPTIONER = "HuggingFaceTB/SmolVLM-Instruct"
CLIP = "openai/clip-vit-base-patch16"
DINO = "facebook/dinov2-small"
CAPTION_REQUEST = "Describe this street view in one short sentence."
CAPTION_TOKENS = 40
ADE20K_SYNONYMS = {"vegetation": "tree", "terrain": "grass", "rider": "person", "motorcycle": "minibike"}


def _load(kind: Any, name: str, option: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{option}: cannot load {name}. Name another model, or a folder that holds it.\n{error}"
        ) from None


def short_name(name: str) -> str:
    """A model's name as it is written into data sets, with no path."""
    return Path(name).resolve().name if Path(name).is_dir() else name


class Pretrained:
    """Pictures are sequences of (3, H, W)."""

    def __init__(self, kind: Any, name: str, option: str) -> None:
        self.name = short_name(name)
        self.processor = _load(transformers.AutoProcessor, name, option)
        self.model = _load(kind, name, option, dtype=torch.float32).requires_grad_(False).to(device())

    def inputs(self, pictures: Sequence[Tensor], **others: Any) -> Any:
        return self.processor(images=list(map(to_image, pictures)), return_tensors="pt", **others).to(device())

    @property
    def labels(self) -> list[str]:
        """The first name of each class."""
        names = self.model.config.id2label
        return [re.split("[,;]", names[index])[0].strip() for index in range(len(names))]


class Segmenter(Pretrained):
    def __init__(self, name: str) -> None:
        config = _load(transformers.AutoConfig, name, "--segmenter")
        self.has_queries = config.model_type in ("oneformer", "mask2former")
        universal, plain = transformers.AutoModelForUniversalSegmentation, transformers.AutoModelForSemanticSegmentation
        super().__init__(universal if self.has_queries else plain, name, "--segmenter")
        ids = {name: index for index, name in enumerate(ADE20K, 1)}
        by_name = [ids.get(ADE20K_SYNONYMS.get(label, label), 0) for label in self.labels]
        self.ade20k_ids = torch.tensor(list(ids.values()) if len(by_name) == len(ids) else by_name)
        if not self.ade20k_ids.any():
            raise InputError(f"--segmenter: {name} has no class named road, car or the like. Name a street model.")

    def scores(self, picture: Tensor) -> Tensor:
        """Each of the model's classes' probability (K, h, w), over the whole picture at the model's own resolution."""
        task = {"task_inputs": ["semantic"]} if self.model.config.model_type == "oneformer" else {}
        output = self.model(**self.inputs([picture], **task))
        if not self.has_queries:
            return output.logits[0].softmax(0).cpu()
        classes, masks = output.class_queries_logits[0].softmax(-1)[:, :-1], output.masks_queries_logits[0].sigmoid()
        return normalize(torch.einsum("qk,qhw->khw", classes, masks), p=1, dim=0).cpu()

    def classes(self, picture: Tensor, size: Sequence[int]) -> Tensor:
        """ADE20K ids (H, W); 0 is any other class."""
        return self.ade20k_ids[interpolate(self.scores(picture)[None], tuple(size), mode="bilinear")[0].argmax(0)]


class Captioner(Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(transformers.AutoModelForImageTextToText, name, "--captioner")
        if hasattr(self.processor.image_processor, "do_image_splitting"):  # a small view needs no tiles
            self.processor.image_processor.do_image_splitting = False

    def captions(self, pictures: Sequence[Tensor]) -> list[str]:
        if chats := self.processor.chat_template is not None:
            request = {"type": "text", "text": CAPTION_REQUEST}
            asks = [[{"role": "user", "content": [{"type": "image", "image": to_image(p)}, request]}] for p in pictures]
            options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
            inputs = self.processor.apply_chat_template(asks, **options).to(device())
        else:
            inputs = self.inputs(pictures)
        tokens = self.model.generate(**inputs, max_new_tokens=CAPTION_TOKENS, do_sample=False)
        texts = self.processor.batch_decode(
            tokens[:, inputs.input_ids.shape[1] if chats else 0 :], skip_special_tokens=True
        )
        return [re.split(r"\.(?:\s|$)", " ".join(text.split()))[0] for text in texts]


class TextMatcher(Pretrained):
    """CLIP, or a classifier whose classes are words that a prompt may hold."""

    def __init__(self, name: str) -> None:
        config = _load(transformers.AutoConfig, name, "--clip")
        self.is_clip = config.model_type == "clip"
        if not self.is_clip and "Classification" not in str(config.architectures):
            raise InputError(f"--clip: {name} is a {config.model_type} model. Name a CLIP model.")
        super().__init__(
            transformers.AutoModel if self.is_clip else transformers.AutoModelForImageClassification, name, "--clip"
        )

    def _said(self, text: str) -> list[bool]:
        return [label in re.findall("[a-z]+", text.lower()) for label in self.labels]

    def can_score(self, text: str) -> bool:
        return bool(text.strip()) if self.is_clip else any(self._said(text))

    def scores(self, pictures: Sequence[Tensor], texts: Sequence[str]) -> Tensor:
        """(N,) from 0 to 100: CLIP score (Hessel et al., 2021), or the mean probability of the text's known words."""
        if self.is_clip:
            output = self.model(**self.inputs(pictures, text=list(texts), padding=True, truncation=True))
            return 100 * (output.image_embeds * output.text_embeds).sum(-1).clamp(min=0).cpu()
        said = torch.tensor(list(map(self._said, texts)))
        heard = self.model(**self.inputs(pictures)).logits.sigmoid().cpu()
        return 100 * (heard * said).sum(1) / said.sum(1).clamp(min=1)


class Embedder(Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(transformers.AutoModel, name, "--dino")

    def features(self, pictures: Sequence[Tensor]) -> Tensor:
        """(N, D)"""
        return self.model(**self.inputs(pictures)).pooler_output.flatten(1).cpu()
