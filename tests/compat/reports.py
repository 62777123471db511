"""Ways to compare the JSON of a release's reports with today's."""


def verdicts(report):
    """Each check's verdict by its id, from a run on one cluster."""
    (cluster,) = report["clusters"]
    return {check["id"]: check["verdict"] for check in cluster["checks"]}


def without_new_keys(new, old):
    """`new` without the keys that `old` lacks, at any depth. It equals `old` if nothing was lost or changed."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_keys(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_new_keys, new, old))
    return new
