"""The system's own Slurm daemons, laid out from the values of Slinky's `slurm` chart."""

import os
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from charts import slurm as chart
from fleet.shared.kinds import SECRET, SERVICE
from twin.cluster.api import Object, location, path_of
from twin.errors import TwinError
from twin.executor.network import publish_route
from twin.files import write_private
from twin.processes import children
from twin.site import Program, encoded
from twin.systems import slurm_host, slurm_layout, slurm_tokens
from twin.systems.base import Installation, Programs, System

_REST_SERVICE = chart.REST_HOST.partition(".")[0]
_NOBODY = (65534, 65534)
_WORKER_CPUS = 8


class Slurm(System):
    @classmethod
    def stands_for(cls, release: Installation) -> bool:
        return release.name == chart.PIN.release

    @classmethod
    def unavailable(cls) -> str | None:
        return slurm_host.obstacle()

    @classmethod
    def not_covered(cls, release: Installation) -> list[str]:
        gaps = ["Slinky's operator and images: Slurm was this machine's own, with a stand-in that issues tokens."]
        gaps += [
            f"Slurm nodeset {name} ran {slurm_layout.MOST_WORKERS} of its {nodeset['replicas']} workers."
            for name, nodeset in slurm_layout.nodesets(release).items()
            if int(nodeset.get("replicas") or 0) > slurm_layout.MOST_WORKERS
        ]
        gaps += [
            f"Slurm nodeset {name} ran one worker, with no accelerators, for its whole pool."
            for name, nodeset in slurm_layout.nodesets(release).items()
            if nodeset.get("scalingMode") == "DaemonSet"
        ]
        if release.value("controller.extraConf") or release.value("controller.extraConfMap"):
            gaps.append("Slurm ran without controller.extraConf, which can name programs to run.")
        return gaps

    def definitions(self) -> list[Object]:
        return [slurm_tokens.definition()]

    def objects(self) -> list[Object]:
        namespace = self.release.namespace
        key = chart.signing_key(self.release.name)
        return [
            SECRET(key["name"], namespace, data={key["key"]: encoded(self._key("jwt.key").read_bytes())}),
            SERVICE(_REST_SERVICE, namespace, spec={"ports": [{"port": chart.REST_PORT}]}),
        ]

    def programs(self) -> list[Programs]:
        workers: Programs = {f"slurmd-{node}": partial(self._worker, node) for node in self._nodes}
        return [
            {"munged": self._munge, "slurm-tokens": self._issuer},
            {"slurmctld": self._controller},
            {**workers, "slurmrestd": self._rest},
        ]

    def settled(self) -> bool:
        tokens = self.site.api.call("GET", path_of(chart.TOKEN))["items"]
        return all(self.site.api.get(location(slurm_tokens.secret_of(token))) for token in tokens)

    def client(self, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run scontrol, sinfo, sbatch or the like against these daemons."""
        program = slurm_host.find(command[0])
        if program is None:
            raise TwinError(f"{command[0]} is not installed.")
        env = {**self.site.environment("slurm-client"), **self._env}
        return subprocess.run(
            [program, *command[1:]], env=env, cwd=env["HOME"], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )

    @property
    def _nodes(self) -> list[str]:
        return [node for nodes in slurm_layout.workers(self.release).values() for node in nodes]

    @property
    def _private(self) -> Path:
        folder = self.site.supervisor.scratch() / "slurm"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    @property
    def _conf(self) -> Path:
        return self.site.supervisor.scratch() / "slurm.conf"

    @property
    def _env(self) -> dict[str, str]:
        return {"SLURM_CONF": str(self._conf)}

    def _key(self, name: str) -> Path:
        file = self._private / name
        return file if file.exists() else write_private(file, os.urandom(32).hex())

    def _write_conf(self) -> None:
        private, port, address = self._private, self.site.supervisor.port, slurm_host.host_address()
        settings = {
            "ClusterName": "twin",
            "SlurmctldHost": f"localhost({address})",
            "SlurmctldPort": port("slurmctld"),
            "SlurmUser": slurm_host.local_user(),
            "SlurmdUser": slurm_host.local_user(),
            "AuthInfo": f"socket={private}/munge.sock",
            "AuthAltTypes": "auth/jwt",
            "AuthAltParameters": f"jwt_key={self._key('jwt.key')}",
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "StateSaveLocation": private / "state",
            "SlurmdSpoolDir": private / "spool-%n",
            "SlurmctldPidFile": private / "slurmctld.pid",
            "SlurmdPidFile": private / "slurmd-%n.pid",
            "ProctrackType": "proctrack/pgid",
            "TaskPlugin": "task/none",
            "MpiDefault": "none",
            "MailProg": "/bin/true",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU",
            "SlurmdParameters": "config_overrides",
            "SchedulerParameters": "batch_sched_delay=0",
            "ReturnToService": 2,
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        lines += [
            f"NodeName={node} NodeAddr={address} Port={port(f'slurmd-{node}')} CPUs={_WORKER_CPUS}"
            for node in self._nodes
        ]
        text = "\n".join([*lines, *slurm_layout.partition_lines(self.release), ""])
        if not self._conf.exists() or self._conf.read_text() != text:
            # slurmrestd may run as another user. The file holds no secret.
            write_private(self._conf, text).chmod(0o644)
            # No cgroup is used, but on a machine with cgroup v2 slurmd would ask systemd for one, and stop without.
            write_private(self._conf.with_name("cgroup.conf"), "CgroupPlugin=cgroup/v1\n").chmod(0o644)
            self._conf.parent.chmod(0o711)

    def _daemon(self, program: str, *arguments: str) -> list[str]:
        self._write_conf()
        return [*(slurm_host.launcher() or []), str(slurm_host.find(program)), *arguments]

    def _munge(self) -> Program:
        private = self._private
        (private / "munge.sock").unlink(missing_ok=True)
        command = [
            str(slurm_host.find("munged")),
            "--foreground",
            "--force",  # munged wants a socket that every user can reach
            f"--socket={private}/munge.sock",
            f"--key-file={self._key('munge.key')}",
            f"--pid-file={private}/munged.pid",
            f"--seed-file={private}/munged.seed",
        ]
        return Program("munged", command, ready=(private / "munge.sock").exists)

    def _controller(self) -> Program:
        command = self._daemon("slurmctld", "-D")
        return Program("slurmctld", command, self._env, ready_line="Running as primary controller")

    def _worker(self, node: str) -> Program:
        def registered() -> bool:
            return "SlurmdStartTime=2" in self.client(["scontrol", "show", "node", node]).stdout

        (self._private / f"spool-{node}").mkdir(exist_ok=True)
        command = self._daemon("slurmd", "-D", "-N", node)
        return Program(f"slurmd-{node}", command, self._env, registered, ready_line="slurmd started on")

    def _rest(self) -> Program:
        self._write_conf()
        name = "slurmrestd"
        publish_route(self.site, self.release.namespace, _REST_SERVICE, self.site.supervisor.port(name))
        plugins = ",".join(slurm_host.rest_plugins())
        command = [str(slurm_host.find(name)), "-a", "rest_auth/jwt", "-s", plugins, self.site.address(name)]
        # A container's seccomp filter refuses unshare, and slurmrestd would then stop.
        env = {**self._env, "SLURM_JWT": "daemon", "SLURMRESTD_SECURITY": "disable_unshare_sysv,disable_unshare_files"}
        user = _NOBODY if os.getuid() == 0 else None
        return Program(name, command, env, lambda: self.site.listens(name), user=user)

    def _issuer(self) -> Program:
        return Program(
            "slurm-tokens",
            [*children.python_module(slurm_tokens.__name__), self.site.directory, slurm_host.local_user()],
        )
