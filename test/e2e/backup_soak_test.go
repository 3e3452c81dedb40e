//go:build soak

package e2e

import "testing"

func TestSoakBackupsOnVM(t *testing.T) {
	t.Parallel()
	v := newVault(t, "vm")
	v.run("follow changes", testBackupsFollowChanges)
	v.run("offload and return", testOffloadAndReturn)
	v.run("disks lost", testEverythingComesBackFromTheBucket)
}
