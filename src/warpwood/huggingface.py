"""Constrains the `generate` of Hugging Face Transformers to the keys of a trie."""

# mypy: warn-return-any=False

from __future__ import annotations

import math
import threading
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from transformers import LogitsProcessor

from warpwood.arrays.hints import AnyBatch, Integer, T, Tensor
from warpwood.arrays.numbers import read_count, read_integers
from warpwood.arrays.objects import loaded
from warpwood.devices import move
from warpwood.tracing.guards import untraced
from warpwood.tries.trie.trie import Trie

# The score of a legal token that an earlier processor has banned. It is taken only if no other can be.
LAST_RESORT = -1e4


class _Generation(NamedTuple):
    """Copies of the tokens that one thread's last call saw."""

    prompts: Any
    written: Any


class TrieLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """Lets a model's ``generate`` write only a key of a trie, and then an end token.

    Pass it in ``logits_processor=[...]``, with greedy search, sampling or beams. Give ``max_new_tokens`` room for the
    longest key and its end token. If other options, such as ``min_new_tokens``, ban every legal token, the trie
    overrides them.

    Parameters
    ----------
    trie : Trie
        The outputs that are allowed, each as a sequence of token ids.
    prompt_length : int
        The width of the left-padded prompt. For an encoder-decoder model it is the decoder's, usually 1.
    eos_token_id : int or array_like of int
        The token, or any of up to 31, that may follow a whole key.

    Raises
    ------
    TypeError
        If the trie's keys are not integer sequences.
    ValueError
        If the trie is empty, there is no end token, or `prompt_length` is negative.

    Notes
    -----
    The trie is copied to the model's device on the first call. For a device that warpwood does not run on, such as
    Apple's MPS, the mask is made on the CPU and copied there. Each call walks the tokens so far from the root, so
    beams may be reordered, and the processor may be used again with prompts of the same width.

    Examples
    --------
    >>> import warpwood as ww
    >>> import torch
    >>> from transformers import GPT2Config, GPT2LMHeadModel
    >>> from warpwood.huggingface import TrieLogitsProcessor
    >>> config = GPT2Config(vocab_size=10, n_embd=4, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    >>> model = GPT2LMHeadModel(config)  # untrained, so it would write anything
    >>> only_keys = TrieLogitsProcessor(ww.Trie([[4, 5], [6, 7]]), prompt_length=1, eos_token_id=0)
    >>> output = model.generate(torch.tensor([[9]]), logits_processor=[only_keys], max_new_tokens=3)
    >>> output[0].tolist() in ([9, 4, 5, 0], [9, 6, 7, 0])
    True
    """

    def __init__(self, trie: Trie, prompt_length: SupportsIndex, eos_token_id: Integer | AnyBatch) -> None:
        if not isinstance(trie, Trie) or not len(trie):
            raise ValueError("trie must be a Trie with at least one key")
        trie.walk([[]])
        ends = read_integers(eos_token_id, "eos_token_id")
        if not ends.values.size:
            raise ValueError("eos_token_id must be at least one token, or no output could end")
        self._eos: list[int] = np.ravel(move(ends.values, "cpu", ends.library)).tolist()  # type: ignore[arg-type]
        self._prompt_length = read_count(prompt_length, "prompt_length")
        self._trie = trie
        self._generations: dict[int, _Generation] = {}  # by thread

    @untraced
    def __call__(self, input_ids: Tensor[object], scores: Tensor[T]) -> T:
        """Ban the tokens that cannot come next. ``generate`` calls this before it picks each token.

        Parameters
        ----------
        input_ids : torch.Tensor
            A row for each sequence: its prompt, and the tokens that have been written so far.
        scores : torch.Tensor
            A row for each sequence, with a score for each token of the vocabulary.

        Returns
        -------
        torch.Tensor
            New scores, with -inf for each token that leads to no key. A legal token's score is raised to at least
            -10,000.

        Raises
        ------
        ValueError
            If the prompt is not `prompt_length` tokens wide.

        Notes
        -----
        It costs a step in the trie for each token written, and one pass over the scores.

        Examples
        --------
        >>> import warpwood as ww
        >>> import torch
        >>> from warpwood.huggingface import TrieLogitsProcessor
        >>> only_keys = TrieLogitsProcessor(ww.Trie([[1, 2], [3]]), prompt_length=1, eos_token_id=0)
        >>> only_keys(torch.tensor([[2]]), torch.zeros(1, 4))
        tensor([[-inf, 0., -inf, 0.]])
        """
        logits: Any = scores  # the hints name only enough of a tensor to recognise one
        tokens: Any = input_ids
        device = str(logits.device) if _runs_on(logits.device) else "cpu"
        trie = self._trie = self._trie.to(device)
        tokens = tokens.to(device)
        written = tokens[..., self._prompt_length :].clone()
        states: Any = trie.walk(written)
        self._check_prompt(tokens, written, states)
        if device != str(logits.device):
            banned = trie.mask(states.new_zeros(logits.shape, dtype=logits.dtype), states, self._eos).isinf()
            return logits.clamp(min=LAST_RESORT).masked_fill(banned.to(logits.device), -math.inf)
        if logits.requires_grad:
            return trie.mask(logits.clamp(min=LAST_RESORT), states, self._eos)
        return trie._mask_with_floor(logits, states, self._eos, LAST_RESORT)

    def _check_prompt(self, tokens: Any, written: Any, states: Any) -> None:
        """Raises ValueError unless the tokens begin a generation or continue this thread's last. Then records them."""
        prompts, thread = tokens[..., : self._prompt_length], threading.get_ident()
        if tokens.shape[-1] == self._prompt_length:
            last = _Generation(prompts.clone(), written)
        elif (begun := self._generations.get(thread)) is not None and _continues(begun, prompts, written, states):
            last = begun
        else:
            raise ValueError(
                f"prompt_length is {self._prompt_length}, but the prompt has {tokens.shape[-1]} tokens; make a "
                "processor for each width of prompt"
            )
        self._generations[thread] = _Generation(last.prompts, written)


def _runs_on(device: Any) -> bool:
    """Returns whether warpwood supports a torch device. torch also calls AMD's cards "cuda"."""
    return bool(device.type == "cpu" or (device.type == "cuda" and not loaded("torch.version", "hip")))


def _continues(last: _Generation, prompts: Any, written: Any, states: Any) -> bool:
    """Returns whether the tokens past `prompt_length` were generated under this processor, and are not prompt."""
    if prompts.device != last.prompts.device or not prompts.equal(last.prompts):
        return False
    if not states.numel() or int(states.min()) >= 0:
        return True
    # A row leaves the trie once it has ended, or if it is a beam with no legal token left. It was seen a step before.
    if written.shape[-1] != last.written.shape[-1] + 1:
        return False
    if written[..., :-1].equal(last.written):
        return True
    return bool((written[states < 0][:, None, :-1] == last.written).all(-1).any(-1).all())
