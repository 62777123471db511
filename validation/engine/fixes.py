"""Advice that many checks give, in the words for a cluster with a config and for an audited one."""

from validation.result import Fix

REDEPLOY = Fix(
    "Deploy again; `muster drift` shows what differs from the plan.", "Look at that system's configuration and log."
)
CLEAN_COMMAND = Fix("`muster clean`", "`muster clean --kubeconfig FILE`")
PROBE_IMAGE = Fix("validation.image", "the image")


def with_config(words: str) -> Fix:
    """A part of some advice that is left out where there is no config."""
    return Fix(words, "")


def or_raise(advice: str, setting: str) -> Fix:
    """The advice, and as another way out a longer timeout, by its key under `validation`."""
    return Fix.join(advice, with_config(f", or raise validation.{setting}"), ".")
