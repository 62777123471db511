"""The `validation.tpu` block."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fleet.settings.base import Block, ImageName, Named, Text, matching
from fleet.tables.machines import find_machine
from fleet.tables.tpu import describe_topologies, slice_shape

_ResourceName = Annotated[str, matching(r"[a-z0-9][-a-zA-Z0-9/]*", "the name of a Compute Engine resource")]
_Zone = Annotated[str, matching(r"[a-z]+-[a-z]+[0-9]+-[a-z0-9]+", 'a zone such as "us-east5-a"')]


class TemporaryPoolSettings(Block):
    machine_type: Text = "ct6e-standard-4t"
    topology: Text = "4x4"
    slices: Annotated[int, Field(ge=1, le=16)] = 2
    """How many node pools to create."""
    zones: Annotated[dict[str, _Zone], Named] = {}
    """By region. By default, the zone of one of the cluster's TPU pools."""
    spot: bool = False
    reservation: _ResourceName | None = None
    workload_policy: _ResourceName | None = None
    """A policy with this topology, which multi-host tpu7x slices need."""

    @model_validator(mode="after")
    def _can_be_created(self) -> Self:
        machine = find_machine(self.machine_type)
        if machine is None or not machine.tpu_chips:
            raise ValueError('machine_type must be a TPU machine, such as "ct6e-standard-4t"')
        if slice_shape(machine, self.topology) is None:
            raise ValueError(f"topology does not fit: {machine.name} allows {describe_topologies(machine)}")
        if self.spot and self.reservation:
            raise ValueError("spot and reservation exclude each other")
        return self


class TpuSettings(Block):
    require_probe: bool = False
    """A pool that is busy or at zero is unproven, and not skipped."""
    jax_image: ImageName | None = None
    """An image with JAX for TPUs. Naming one turns on the all-reduce over a slice."""
    cloud_monitoring: bool = False
    """Compare a deep check's replica counts with Cloud Monitoring's."""
    temporary_pools: TemporaryPoolSettings = Field(default_factory=TemporaryPoolSettings)
    timeout_minutes: Annotated[int, Field(ge=1, le=600)] = 60
    """How long a check on temporary pools, or a scheduled one, may take before it cleans up."""
