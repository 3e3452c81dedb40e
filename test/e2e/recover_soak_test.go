//go:build soak

package e2e

import "testing"

func TestSoakRecoverVMs(t *testing.T) {
	t.Parallel()
	recoverEverything(t, "vm")
}
