"""Facts about the programs that a deploy runs, which the stacks, the twin and the doctor must agree on."""

# The major version that CDK needs.
OLDEST_NODE = 20
PULUMI_PROJECT = "Pulumi.yaml"
GKE_AUTH_PLUGIN = "gke-gcloud-auth-plugin"
INSTALL_GKE_AUTH_PLUGIN = f"Install it with: gcloud components install {GKE_AUTH_PLUGIN}"
