"""GKE clusters, which Pulumi deploys."""
