"""EKS clusters, which CDK deploys."""
