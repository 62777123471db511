"""The checks of the cluster itself, and the parts from which each system builds its own.

Here and in the systems' folders, `judge_*` functions are pure and the rest observe.
"""
