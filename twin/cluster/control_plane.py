"""etcd and the three programs of the Kubernetes control plane."""

from pathlib import Path

from twin.cluster.pki import Authority, KeyPair, new_key
from twin.processes.ports import LOOPBACK
from twin.site import ADMINISTRATORS, Program, Site, as_user
from twin.tools.conda import ETCD, KUBERNETES


def create_credentials(site: Site, name: str) -> None:
    site.authority.create()
    site.authority.issue(site.administrator.folder, "twin-admin", [ADMINISTRATORS])
    site.write_kubeconfig(site.kubeconfig, as_user(site.administrator), name)
    # etcd lets in whoever its authority signed, so it must not share the cluster's.
    _etcd_authority(site).create()
    new_key(_token_key(site))


def etcd(site: Site) -> Program:
    authority = _etcd_authority(site)
    pair = authority.issue(site.home("etcd") / "tls", "etcd")
    clients, peers = f"https://{site.address('etcd')}", f"https://{site.address('etcd-peer')}"
    mutual_tls = [
        flag
        for side in ("--", "--peer-")
        for flag in (
            f"{side}cert-file={pair.certificate}",
            f"{side}key-file={pair.key}",
            f"{side}trusted-ca-file={authority.certificate}",
            f"{side}client-cert-auth",
        )
    ]
    command: list[str | Path] = [
        ETCD.path(),
        f"--data-dir={site.home('etcd') / 'store'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        *mutual_tls,
        "--logger=zap",
        "--unsafe-no-fsync",
        # As kubeadm sets it. Each notice goes to every watch of the API server, which is most of an idle twin's work.
        "--experimental-watch-progress-notify-interval=5s",
    ]
    return Program("etcd", command, ready_line="serving client traffic")


def api_server(site: Site) -> Program:
    name = "kube-apiserver"
    etcd_client = _etcd_authority(site).issue(site.home(name) / "etcd", name)
    command: list[str | Path] = [
        KUBERNETES.path(name),
        *_serving(site, name),
        f"--advertise-address={LOOPBACK}",
        f"--etcd-servers=https://{site.address('etcd')}",
        f"--etcd-cafile={_etcd_authority(site).certificate}",
        f"--etcd-certfile={etcd_client.certificate}",
        f"--etcd-keyfile={etcd_client.key}",
        f"--client-ca-file={site.authority.certificate}",
        f"--service-account-key-file={_token_key(site)}",
        f"--service-account-signing-key-file={_token_key(site)}",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--authorization-mode=Node,RBAC",
        "--anonymous-auth=false",
        "--allow-privileged=true",
        "--profiling=false",
        "--endpoint-reconciler-type=none",
        # Nodes are born Ready, so there is no point in tainting each and untainting it again.
        "--disable-admission-plugins=TaintNodesByCondition",
        # As on EKS and GKE, a pod that asks for an accelerator tolerates its taint.
        "--enable-admission-plugins=ExtendedResourceToleration",
        "--shutdown-watch-termination-grace-period=2s",
        # etcd 3.4 cannot serve streaming lists, and KWOK would ask for them for ever.
        "--feature-gates=WatchList=false",
    ]
    return Program(name, command, ready=lambda: site.api.call("GET", "/readyz"))


def controller_manager(site: Site) -> Program:
    name = "kube-controller-manager"
    command: list[str | Path] = [
        KUBERNETES.path(name),
        f"--kubeconfig={site.kubeconfig_of(name, f'system:{name}')}",
        "--secure-port=0",
        "--leader-elect=false",
        "--use-service-account-credentials",
        "--feature-gates=WatchListClient=false",
        f"--root-ca-file={site.authority.certificate}",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
        f"--flex-volume-plugin-dir={site.home(name) / 'plugins'}",
        # Simulated nodes send no heartbeats: those of a thousand would keep a core busy.
        "--node-monitor-grace-period=8760h",
        # Endpoints may not be loopback addresses, which those of executed pods are.
        "--controllers=*,-endpoints-controller,-endpointslice-controller,-endpointslice-mirroring-controller",
    ]
    return Program(name, command, ready_line='"Caches are synced" controller="garbage collector"')


def scheduler(site: Site) -> Program:
    name = "kube-scheduler"
    command: list[str | Path] = [
        KUBERNETES.path(name),
        f"--kubeconfig={site.kubeconfig_of(name, f'system:{name}')}",
        *_serving(site, name),
        "--leader-elect=false",
        "--profiling=false",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]
    return Program(name, command, ready=lambda: site.answers(f"https://{site.address(name)}/readyz"))


def _serving(site: Site, name: str) -> list[str]:
    pair: KeyPair = site.authority.issue(site.home(name) / "tls", name)
    return [
        f"--bind-address={LOOPBACK}",
        f"--secure-port={site.supervisor.port(name)}",
        f"--tls-cert-file={pair.certificate}",
        f"--tls-private-key-file={pair.key}",
    ]


def _etcd_authority(site: Site) -> Authority:
    return Authority(site.data / "pki" / "etcd")


def _token_key(site: Site) -> Path:
    return site.data / "pki" / "service-accounts.key"
