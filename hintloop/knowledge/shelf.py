from hintloop.knowledge.reserved_paths import MEMORY, PREFIX

__all__ = ["MEMORY", "PREFIX"]
