// Package v4 declares what the provider's helm/v4 component needs to compile.
package v4

import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"

type (
	RepositoryOptsInput pulumi.Input
	PostRendererInput   pulumi.Input
)

type RepositoryOpts struct {
	Repo, Username, Password  *string
	CaFile, CertFile, KeyFile pulumi.AssetOrArchive
}

type PostRenderer struct {
	Command string
	Args    []string
}
