from hintloop.knowledge.loader import Knowledge

__all__ = ["Knowledge"]
