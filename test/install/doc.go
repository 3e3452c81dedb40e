// Package install tests roost as an operator gets it: from the .deb, the tarball
// and "go install", each on a throwaway copy of this host.
package install
