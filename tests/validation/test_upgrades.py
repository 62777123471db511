"""What follows `helm upgrade` is taken from Helm's own record of the release."""

import asyncio
import base64
import gzip
import json

import pytest

from charts.steps import Chart, Release
from fleet.shared.kinds import SECRET
from validation.guards.upgrades import Unfinished, finish_upgrade

WIDGETS = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
  annotations:
    since: 2027-01-31
    operator: =
"""
MANIFEST = """\
---
apiVersion: v1
kind: Secret
metadata: {name: serving}
data: {ca.crt: ""}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: widgets}
"""


class Upgraded:
    """An API server with one release. Its Secret and its webhook hold these authorities."""

    def __init__(self, in_secret, in_webhook):
        self.in_secret, self.in_webhook, self.applied = in_secret, in_webhook, []

    async def list(self, _kind, namespace, labels):
        assert labels == "owner=helm,name=widgets,status=deployed"
        files = [{"name": "crds/widgets.yaml", "data": base64.b64encode(WIDGETS.encode()).decode()}]
        chart = {"metadata": {"name": "widgets", "version": "1"}, "files": files}
        record = {"name": "widgets", "version": 1, "info": {"status": "deployed"}, "chart": chart, "manifest": MANIFEST}
        packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(record).encode())))
        return [SECRET("record", namespace, data={"release": packed})]

    async def get(self, kind, *_):
        if kind == SECRET:
            return {"data": {"ca.crt": self.in_secret}}
        return {"webhooks": [{"clientConfig": {"caBundle": self.in_webhook}}]}

    async def request(self, *_, body, **__):
        self.applied.append(json.loads(json.dumps(body)))


def finish(kube):
    asyncio.run(finish_upgrade(kube, Release("widgets", "widgets", "", Chart("widgets"), "1", {}), seconds=0))


def test_the_crds_are_applied_as_helm_reads_them():
    finish(kube := Upgraded("new", "new"))
    assert [crd["metadata"]["annotations"] for crd in kube.applied] == [{"since": "2027-01-31", "operator": "="}]


@pytest.mark.parametrize("authorities", [("", ""), ("new", "old")])
def test_a_certificate_that_is_not_in_use_yet_is_unfinished(authorities):
    with pytest.raises(Unfinished, match="Secret serving"):
        finish(Upgraded(*authorities))
