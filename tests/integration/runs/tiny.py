import torch
from transformers import LlamaConfig, LlamaForCausalLM

from tests.jobs import TINY


def tiny_llama(**settings):
    """The same weights each time. At the usual 0.02, the loss would hardly depend on the input."""
    torch.manual_seed(0)
    return LlamaForCausalLM(LlamaConfig(**TINY | {"initializer_range": 0.2} | settings))
