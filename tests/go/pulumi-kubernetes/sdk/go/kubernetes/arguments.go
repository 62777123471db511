// Package kubernetes declares what the provider's yaml/v2 component needs to compile.
package kubernetes

type UntypedArgs map[string]any
