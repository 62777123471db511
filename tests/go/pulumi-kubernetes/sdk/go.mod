// Stands in for the provider's Go SDK, whose 25 MB of generated code are a quarter of all that would be compiled.
// The provider imports it only for its components, such as helm/v4. Muster uses none, and here each fails.
module github.com/pulumi/pulumi-kubernetes/sdk/v4

go 1.26.0
