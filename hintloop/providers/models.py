"""The former name of `model_set`."""

from hintloop.providers.model_set import ModelSet as Models

__all__ = ["Models"]
