package config

import "github.com/spf13/pflag"

// Cluster is the settings of a node.
type Cluster struct{}

func addClusterFlags(*pflag.FlagSet) {}

func clusterOf(*pflag.FlagSet) (Cluster, error) { return Cluster{}, nil }
