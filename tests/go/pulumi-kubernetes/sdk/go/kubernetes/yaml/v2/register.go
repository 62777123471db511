// Package v2 refuses the objects of every component: yaml/v2, helm/v4 and kustomize/v2 all register theirs here.
package v2

import (
	"errors"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func RegisterResource(
	_ *pulumi.Context, _, _, _ string, _ map[string]any, _ ...pulumi.ResourceOption,
) (pulumi.CustomResource, error) {
	return nil, errors.New("this build of the provider has no components: see tests/go/pulumi-kubernetes/sdk")
}
